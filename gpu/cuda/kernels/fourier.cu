/* The Fourier method, from spokes to slices. gpu/gridding.h has the plan, and gather.cu the main kernel. */
#include "gpu/cuda/cufft.cuh"
#include "gpu/cuda/kernels/gather.cuh"
#include "gpu/cuda/kernels/table.cuh"

namespace {

constexpr int THREADS = 256, KEPT_PLANS = 8;

struct grid_plan {
    int side;
    cufftHandle handle;
    size_t work_bytes;
};
grid_plan plans[KEPT_PLANS];
int plans_made;

int64_t grid_bytes(int side) {
    return round_up((int64_t)side * grid_pitch(side) * sizeof(float2), 512);
}

bool plan_for(int side, cudaStream_t stream, grid_plan **found, struct error *error) {
    for (grid_plan &plan : plans)
        if ((*found = &plan)->side == side)
            return true;
    grid_plan &plan = *(*found = &plans[plans_made++ % KEPT_PLANS]);
    if (plan.side) {
        TRY(cudaStreamSynchronize(stream));
        cufftDestroy(plan.handle);
    }
    plan = {};
    long long sizes[] = {side, side}, waves[] = {side, grid_pitch(side)}, voxels[] = {side, 2 * waves[1]};
    if (!cufft_ok(cufftCreate(&plan.handle), error))
        return false;
    if (!cufft_ok(cufftSetAutoAllocation(plan.handle, 0), error) ||
        !cufft_ok(cufftMakePlanMany64(plan.handle, 2, sizes, waves, 1, side * waves[1], voxels, 1,
                                      side * voxels[1], CUFFT_C2R, 1, &plan.work_bytes),
                  error) ||
        !cufft_ok((int64_t)plan.work_bytes <= grid_bytes(side) ? cufftSetStream(plan.handle, stream)
                                                               : CUFFT_ALLOC_FAILED,
                  error)) {
        cufftDestroy(plan.handle);
        return false;
    }
    plan.side = side;
    return true;
}

__global__ void crop(const gpu_slab slab, const gridding plan, int slice, const float *__restrict__ values) {
    const int row = blockIdx.x, down = row - slab.grid.height / 2;
    const float scale = voxel_scale(slab, slice) / GATHER_SCALE * plan.undo[abs(down)];
    values += (int64_t)(down < 0 ? down + plan.side : down) * 2 * grid_pitch(plan.side);
    const double y = slab.grid.y0 - row, limit = slab.grid.mask_radius * slab.grid.mask_radius;
#pragma unroll 4
    for (int col = threadIdx.x; col < slab.grid.width; col += THREADS) {
        const int across = col - slab.grid.width / 2;
        const double x = slab.grid.x0 + col;
        const float value = values[across < 0 ? across + plan.side : across] * scale * plan.undo[abs(across)];
        *voxel_at(slab, slice, col, row) = x * x + y * y <= limit ? value : 0;
    }
}

/* The grids, and one more for cuFFT. */
int64_t scratch_bytes(const recipe &recipe, int64_t slices, int) {
    return (min64(slices, GATHER_SLICES) + 1) * grid_bytes(gridding_side(&recipe));
}

template <int PARTS> bool launch(const gpu_slab &band, const backprojection &given, struct error *error) {
    static_assert(sizeof(gridding_tables) <= KERNEL_TABLE_BYTES);
    const gridding plan =
        gridding_plan(given.slab, (gridding_tables *)given.table, (const gridding_tables *)given.d_table);
    grid_plan *fft;
    if (!upload_table(given, offsetof(gridding_tables, spokes) + band.view_count * sizeof(spoke), error) ||
        !plan_for(plan.side, given.stream, &fft, error) ||
        !cufft_ok(cufftSetWorkArea(fft->handle, given.d_scratch), error))
        return false;
    float2 *d_grids = (float2 *)(given.d_scratch + grid_bytes(plan.side));
    for (int first = 0; first < band.slices; first += GATHER_SLICES) {
        const gather_job job = {plan,
                                band.filtered + first / GRIDDING_LANES * band.group_bytes,
                                band.group_bytes,
                                (int64_t)band.view_count * plan.samples * 2 * GRIDDING_LANES *
                                    (int64_t)sizeof(__half),
                                min(GATHER_SLICES, band.slices - first),
                                d_grids};
        gather_launch(job, PARTS, given.stream);
        for (int i = 0; i < job.slices; i++) {
            float2 *d_grid = d_grids + (int64_t)i * plan.side * grid_pitch(plan.side);
            if (!cufft_ok(cufftExecC2R(fft->handle, d_grid, (float *)d_grid), error))
                return false;
            crop<<<band.grid.height, THREADS, 0, given.stream>>>(band, plan, first + i,
                                                                 (const float *)d_grid);
        }
    }
    TRY(cudaGetLastError());
    return true;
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

extern const cuda_kernel fourier_kernel = by_spectra<1>("fourier");
extern const cuda_kernel fourier_single_kernel = by_spectra<2>("fourier-single");
