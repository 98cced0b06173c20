/* The Fourier method, from spokes to slices. gpu/fourier/gridding.h has the plan, and gather.cu the main
 * kernel. cuFFT's own two-dimensional transform would take twice as long: it has more passes, over rows that
 * are not kept. */
#include "gpu/cuda/cufft.cuh"
#include "gpu/cuda/kernels/fourier.cuh"
#include "gpu/cuda/kernels/table.cuh"

namespace {

constexpr int THREADS = 256, KEPT_PLANS = 16;
constexpr int PATCH = 32; /* columns, and pairs of rows, that a block turns */

struct line_plan {
    int length, count;
    cufftHandle handle;
    size_t work_bytes;
} plans[KEPT_PLANS];
int plans_made;

bool make_plan(line_plan &plan, int length, int count, cudaStream_t stream, struct error *error) {
    if (plan.length) {
        TRY(cudaStreamSynchronize(stream));
        cufftDestroy(plan.handle);
    }
    plan = {};
    long long sizes[] = {length};
    size_t work_bytes;
    if (!cufft_ok(cufftCreate(&plan.handle), error))
        return false;
    if (!cufft_ok(cufftSetAutoAllocation(plan.handle, 0), error) ||
        !cufft_ok(cufftMakePlanMany64(plan.handle, 1, sizes, nullptr, 1, length, nullptr, 1, length,
                                      CUFFT_C2C, count, &work_bytes),
                  error) ||
        !cufft_ok(cufftSetStream(plan.handle, stream), error)) {
        cufftDestroy(plan.handle);
        return false;
    }
    plan = {length, count, plan.handle, work_bytes};
    return true;
}

/* Takes the slice's rows from the transformed columns. Two are real, so they make one whole line. */
__global__ void pair_rows(const float2 *__restrict__ grid, int side, int height, float2 *lines) {
    __shared__ float2 patch[PATCH][2 * PATCH + 1];
    const int first_x = blockIdx.y * PATCH, first_row = blockIdx.x * 2 * PATCH;
    const int in_patch = threadIdx.x % (2 * PATCH), y = first_row + in_patch - height / 2;
#pragma unroll
    for (int i = 0; i < PATCH; i += THREADS / (2 * PATCH)) {
        const int column = i + threadIdx.x / (2 * PATCH), x = first_x + column;
        patch[column][in_patch] = x <= side / 2 && first_row + in_patch < height
                                      ? grid[(int64_t)x * side + (y < 0 ? y + side : y)]
                                      : float2{0, 0};
    }
    __syncthreads();
    const int column = threadIdx.x % PATCH, x = first_x + column;
    for (int pair = threadIdx.x / PATCH; x <= side / 2 && pair < PATCH && first_row + 2 * pair < height;
         pair += THREADS / PATCH) {
        const float2 a = patch[column][2 * pair], b = patch[column][2 * pair + 1];
        float2 *line = lines + (int64_t)(first_row / 2 + pair) * side;
        line[x] = {a.x - b.y, b.x + a.y};
        if (x > 0 && x < side / 2)
            line[side - x] = {a.x + b.y, b.x - a.y};
    }
}

__global__ void crop(const gpu_slab slab, const gridding plan, int slice, const float2 *__restrict__ lines) {
    const slice_grid &grid = slab.grid;
    const int rows[] = {2 * (int)blockIdx.x, min(2 * (int)blockIdx.x + 1, grid.height - 1)};
    const float scale = voxel_scale(slab, slice) / GATHER_SCALE;
    const float scales[] = {scale * plan.undo[abs(rows[0] - grid.height / 2)],
                            scale * plan.undo[abs(rows[1] - grid.height / 2)]};
#pragma unroll 4
    for (int col = threadIdx.x; col < grid.width; col += THREADS) {
        const int across = col - grid.width / 2;
        const float2 both =
            lines[(int64_t)blockIdx.x * plan.side + (across < 0 ? across + plan.side : across)];
        const float undo = __ldg(&plan.undo[abs(across)]);
        for (int i = 0; i <= rows[1] - rows[0] && i < 2; i++) {
            const double x = grid.x0 + col, y = grid.y0 - rows[i];
            *voxel_at(slab, slice, col, rows[i]) = x * x + y * y <= grid.mask_radius * grid.mask_radius
                                                       ? (i ? both.y : both.x) * scales[i] * undo
                                                       : 0;
        }
    }
}

int64_t scratch_bytes(const recipe &recipe, int64_t slices, int) {
    return fourier_scratch_bytes(gridding_side(&recipe.grid, recipe.row.padded), slices);
}

template <int PARTS> bool launch(const gpu_slab &band, const backprojection &given, struct error *error) {
    static_assert(sizeof(gridding_tables) <= KERNEL_TABLE_BYTES);
    const gridding plan =
        gridding_plan(&band.grid, band.row.padded, &given.slab->views, (gridding_tables *)given.table,
                      (const gridding_tables *)given.d_table);
    return upload_table(given, offsetof(gridding_tables, spokes) + band.view_count * sizeof(spoke), error) &&
           fourier_launch(band, plan, PARTS, given.d_scratch, given.stream, error);
}

template <int PARTS> constexpr cuda_kernel by_spectra(const char *name) {
    return {.info = {.name = name,
                     .single = PARTS == 2,
                     .interpolations = BY_SPECTRA,
                     .tolerance = PARTS == 2 ? 2e-4 : 1e-3,
                     .step = GRIDDING_LANES,
                     .most = GATHER_SLICES,
                     .geometries = FOR_PARALLEL},
            .format = {.lanes = GRIDDING_LANES, .half = true, .spoke_parts = PARTS},
            .scratch_bytes = scratch_bytes,
            .launch = launch<PARTS>};
}

} // namespace

bool fourier_transform(float2 *d_lines, int length, int count, bool forward, const fft_room &room,
                       struct error *error) {
    line_plan *plan = plans;
    while (plan < plans + KEPT_PLANS && (plan->length != length || plan->count != count))
        plan++;
    if (plan == plans + KEPT_PLANS &&
        !make_plan(*(plan = &plans[plans_made++ % KEPT_PLANS]), length, count, room.stream, error))
        return false;
    return cufft_ok((int64_t)plan->work_bytes <= room.bytes ? cufftSetWorkArea(plan->handle, room.memory)
                                                            : CUFFT_ALLOC_FAILED,
                    error) &&
           cufft_ok(cufftExecC2C(plan->handle, d_lines, d_lines, forward ? CUFFT_FORWARD : CUFFT_INVERSE),
                    error);
}

/* One grid's room for cuFFT, one for the lines, and the grids. */
int64_t fourier_scratch_bytes(int side, int64_t slices) {
    return (2 + min64(slices, GATHER_SLICES)) * grid_bytes(side);
}

bool fourier_launch(const gpu_slab &band, const gridding &plan, int parts, char *d_scratch,
                    cudaStream_t stream, struct error *error) {
    const int side = plan.side, pairs = (band.grid.height + 1) / 2;
    const int64_t cells = (int64_t)side * grid_columns(side);
    const fft_room room = {d_scratch, grid_bytes(side), stream};
    float2 *d_lines = (float2 *)d_scratch + cells, *d_grids = d_lines + cells;
    for (int first = 0; first < band.slices; first += GATHER_SLICES) {
        const gather_job job = {plan,
                                band.filtered + first / GRIDDING_LANES * band.group_bytes,
                                band.group_bytes,
                                (int64_t)band.view_count * plan.samples * 2 * GRIDDING_LANES *
                                    (int64_t)sizeof(__half),
                                min(GATHER_SLICES, band.slices - first),
                                d_grids};
        gather_launch(job, parts, stream);
        for (int i = 0; i < job.slices; i++) {
            if (!fourier_transform(d_grids + i * cells, side, side / 2 + 1, false, room, error))
                return false;
            pair_rows<<<dim3(divide_up(pairs, PATCH), divide_up(side / 2 + 1, PATCH)), THREADS, 0, stream>>>(
                d_grids + i * cells, side, band.grid.height, d_lines);
            if (!fourier_transform(d_lines, side, pairs, false, room, error))
                return false;
            crop<<<pairs, THREADS, 0, stream>>>(band, plan, first + i, d_lines);
        }
    }
    TRY(cudaGetLastError());
    return true;
}

extern const cuda_kernel fourier_kernel = by_spectra<1>("fourier");
extern const cuda_kernel fourier_single_kernel = by_spectra<2>("fourier-single");
