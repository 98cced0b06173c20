/* The Fourier projector, in float32: the steps of fourier.cu, transposed and in the other order. Its
 * transpose is those steps themselves. Method    the grids of 16 slices are interleaved, so that a cell is
 * one cache line. Eight threads take a sample from its 7 x 7 cells, for two slices each, and share the
 * window's weights. Twin      reference_ray_sum(). */
#include "gpu/cuda/kernels/fourier.cuh"
#include "gpu/cuda/kernels/pack.cuh"
#include "gpu/cuda/kernels/projectors.cuh"

namespace {

constexpr int THREADS = 256, LANES = 16, TEAM = LANES / 2, PATCH = 32, RIM = GRIDDING_RIM;
constexpr int64_t LINES_BYTES = 32 * MIB; /* of a batch of views, which then stays in the L2 cache */
constexpr int64_t TABLES_BYTES = (sizeof(gridding_tables) + 511) / 512 * 512,
                  VIEWS_BYTES = (MAX_JOB_FRAMES * sizeof(view) + 511) / 512 * 512;

/* Two views go through an FFT as one line. A batch's lines are [pair of views][slice]. */
struct layout {
    row_layout row;
    int side, batch_pairs;
    int64_t lines_bytes, fft_bytes, spokes_bytes; /* the last, of GRIDDING_LANES slices */

    explicit layout(const rays &rays)
        : row(gridding_row(&rays)), side(gridding_side(&rays.grid, row.padded)) {
        const int64_t pair_bytes = (int64_t)LANES * row.padded * sizeof(float2);
        batch_pairs = (int)clamp64(LINES_BYTES / pair_bytes, 1, divide_up(rays.view_count, 2));
        lines_bytes = batch_pairs * pair_bytes;
        fft_bytes = max64(lines_bytes, grid_bytes(side));
        spokes_bytes = round_up(
            (int64_t)rays.view_count * (row.padded / 2 + 1) * GRIDDING_LANES * (rays.single ? 8 : 4), 512);
    }
    int64_t cells_bytes() const {
        return (int64_t)(side / 2 + 2 * RIM) * (side + 2 * RIM) * LANES * sizeof(float2);
    }
};

struct spectra_job {
    gpu_slab band;
    gridding plan;
    int64_t row_step, view_step;
    float2 *lines;
    fft_room fft;
    char *rest;
};

/* Two rows are real, so they make one line. */
__global__ void pad_rows(const gridding plan, int width, int height, const float *__restrict__ slice,
                         float2 *lines) {
    const int row = 2 * blockIdx.x;
    const bool both = row + 1 < height;
    const float first = plan.undo[abs(row - height / 2)],
                second = both ? plan.undo[abs(row + 1 - height / 2)] : 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < plan.side; i += THREADS) {
        const int across = i < plan.side / 2 ? i : i - plan.side, col = across + width / 2;
        float2 made = {0, 0};
        if (col >= 0 && col < width) {
            const float undo = __ldg(&plan.undo[abs(across)]), *at = slice + (int64_t)row * width + col;
            made = {at[0] * first * undo, at[both ? width : 0] * second * undo};
        }
        lines[(int64_t)blockIdx.x * plan.side + i] = made;
    }
}

/* Takes the lines' spectra apart, into the grid's columns. */
__global__ void part_rows(const float2 *__restrict__ lines, int side, int height, float2 *grid) {
    __shared__ float2 patch[PATCH][2 * PATCH + 1];
    const int first_x = blockIdx.y * PATCH, first_row = blockIdx.x * 2 * PATCH, own = threadIdx.x % PATCH,
              x = first_x + own;
#pragma unroll
    for (int i = 0; i < PATCH; i += THREADS / PATCH) {
        const int pair = i + threadIdx.x / PATCH;
        const float2 *line = lines + (int64_t)(first_row / 2 + pair) * side;
        const bool is_there = x <= side / 2 && first_row + 2 * pair < height;
        const float2 a = is_there ? line[x] : float2{0, 0},
                     b = is_there ? line[x ? side - x : 0] : float2{0, 0};
        patch[own][2 * pair] = {(a.x + b.x) / 2, (a.y - b.y) / 2};
        patch[own][2 * pair + 1] = {(a.y + b.y) / 2, (b.x - a.x) / 2};
    }
    __syncthreads();
    const int in_patch = threadIdx.x % (2 * PATCH), row = first_row + in_patch;
    for (int column = threadIdx.x / (2 * PATCH); row < side && column < PATCH && first_x + column <= side / 2;
         column += THREADS / (2 * PATCH))
        grid[(int64_t)(first_x + column) * side + gridding_wrapped(row, height, side)] =
            row < height ? patch[column][in_patch] : float2{0, 0};
}

/* Makes [x][y][slice], with the rim. */
__global__ void interleave(const float2 *__restrict__ grids, int side, int slices, float2 *cells) {
    constexpr int RUN = 2 * PATCH;
    __shared__ float2 patch[LANES][RUN + 1];
    const int pitch = side + 2 * RIM, first = blockIdx.x * RUN, own = threadIdx.x % RUN;
    const kept_cell kept =
        gridding_kept_cell((int)blockIdx.y - RIM, min(first + own, pitch - 1) - RIM - side / 2, side);
#pragma unroll
    for (int i = 0; i < LANES; i += THREADS / RUN) {
        const int lane = i + threadIdx.x / RUN;
        const float2 value = lane < slices
                                 ? grids[((int64_t)lane * grid_columns(side) + kept.x) * side + kept.y]
                                 : float2{0, 0};
        patch[lane][own] = {value.x, kept.sign * value.y};
    }
    __syncthreads();
    for (int i = threadIdx.x; i < RUN * LANES && first + i / LANES < pitch; i += THREADS)
        cells[((int64_t)blockIdx.y * pitch + first) * LANES + i] = patch[i % LANES][i / LANES];
}

__device__ inline void add_weighted(float4 &sum, float weight, float4 value) {
    sum = {fmaf(weight, value.x, sum.x), fmaf(weight, value.y, sum.y), fmaf(weight, value.z, sum.z),
           fmaf(weight, value.w, sum.w)};
}

/* Frequency k of a view, for this thread's two slices. */
__device__ inline float4 take_sample(const spectra_job &job, const float4 *__restrict__ cells, int index,
                                     int k) {
    const view own = job.band.views[index];
    const int member = threadIdx.x % TEAM, side = job.plan.side, padded = job.band.row.padded;
    const spoke spoke = gridding_spoke(&own, index, side, padded);
    const double x = k * spoke.x, y = k * spoke.y;
    const int left = __double2int_rn(x) - GRIDDING_WIDTH / 2, top = __double2int_rn(y) - GRIDDING_WIDTH / 2;
    const float across = gridding_window((float)(x - (left + member))),
                own_down = gridding_window((float)(y - (top + member)));
    float down[GRIDDING_WIDTH];
#pragma unroll
    for (int i = 0; i < GRIDDING_WIDTH; i++)
        down[i] = __shfl_sync(~0U, own_down, i, TEAM);
    const int pitch = (side + 2 * RIM) * TEAM;
    cells += (int64_t)(left + RIM) * pitch + (top + side / 2 + RIM) * TEAM + member;
    float4 sum = {0, 0, 0, 0};
#pragma unroll
    for (int i = 0; i < GRIDDING_WIDTH; i++, cells += pitch) {
        float4 column = {0, 0, 0, 0};
#pragma unroll
        for (int j = 0; j < GRIDDING_WIDTH; j++)
            add_weighted(column, down[j], __ldg(cells + j * TEAM));
        add_weighted(sum, __shfl_sync(~0U, across, i, TEAM), column);
    }
    const double turns = k * gridding_turns(&job.band.grid, &job.band.row, &own);
    float s, c;
    sincospif(2 * (float)(turns - rint(turns)), &s, &c);
    s /= padded, c /= padded;
    const float sign = own.cos < 0 ? -1 : 1, odd = k == 0 || 2 * k == padded ? 0 : 1;
    return {sum.x * c + sign * sum.y * s, odd * (sign * sum.y * c - sum.x * s), sum.z * c + sign * sum.w * s,
            odd * (sign * sum.w * c - sum.z * s)};
}

__global__ __launch_bounds__(THREADS, 3) void sample_views(const __grid_constant__ spectra_job job,
                                                           const float4 *cells, int first_pair) {
    const int padded = job.band.row.padded, wanted = (blockIdx.x * THREADS + threadIdx.x) / TEAM,
              k = min(wanted, padded / 2);
    const int first = 2 * (first_pair + blockIdx.y);
    const float4 a = take_sample(job, cells, first, k),
                 b = take_sample(job, cells, min(first + 1, job.band.view_count - 1), k);
    float2 *line = job.lines + ((int64_t)blockIdx.y * LANES + threadIdx.x % TEAM * 2) * padded;
    if (wanted > k)
        return;
    line[k] = {a.x - b.y, a.y + b.x};
    line[padded + k] = {a.z - b.w, a.w + b.z};
    if (k > 0 && 2 * k < padded) {
        line[padded - k] = {a.x + b.y, b.x - a.y};
        line[2 * padded - k] = {a.z + b.w, b.z - a.w};
    }
}

__global__ void store_views(const __grid_constant__ spectra_job job, int first_pair, float *projections) {
    const int first = 2 * (first_pair + blockIdx.y);
    const float2 *line = job.lines + ((int64_t)blockIdx.y * LANES + blockIdx.x) * job.band.row.padded;
    float *out = projections + blockIdx.x * job.row_step + first * job.view_step;
#pragma unroll 4
    for (int k = threadIdx.x; k < job.band.row.columns; k += THREADS) {
        const float2 both = __ldg(line + k);
        out[k] = both.x;
        if (first + 1 < job.band.view_count)
            out[job.view_step + k] = both.y;
    }
}

/* Lines are numbered as in filter.cu. */
__global__ void load_views(const __grid_constant__ spectra_job job, int first_line,
                           const float *__restrict__ projections) {
    const int line = first_line + blockIdx.x, pairs = (job.band.view_count + 1) / 2;
    const int slice = line / GRIDDING_LANES / pairs * GRIDDING_LANES + line % GRIDDING_LANES,
              first = line / GRIDDING_LANES % pairs * 2;
    if (slice >= job.band.slices)
        return;
    const float *in = projections + slice * job.row_step + first * job.view_step,
                scale = half_scale(job.band.tallies[slice]);
    const bool both = first + 1 < job.band.view_count;
#pragma unroll 4
    for (int k = threadIdx.x; k < job.band.row.padded; k += THREADS) {
        const bool is_column = k < job.band.row.columns;
        job.lines[(int64_t)blockIdx.x * job.band.row.padded + k] = {
            is_column ? scale * in[k] : 0, is_column && both ? scale * in[job.view_step + k] : 0};
    }
}

int64_t scratch_bytes(const rays &rays) {
    const layout room(rays);
    const int64_t forward = (1 + min64(rays.slices, LANES)) * grid_bytes(room.side) + room.cells_bytes();
    const int64_t back = divide_up(min64(rays.slices, GATHER_SLICES), GRIDDING_LANES) * room.spokes_bytes +
                         fourier_scratch_bytes(room.side, rays.slices);
    return TABLES_BYTES + VIEWS_BYTES + room.lines_bytes + room.fft_bytes + max64(forward, back);
}

bool begin(const rays_job &given, const layout &room, spectra_job &job, struct error *error) {
    static gridding_tables tables;
    const rays &rays = *given.rays;
    char *d_views = given.scratch + TABLES_BYTES, *d_lines = d_views + VIEWS_BYTES,
         *d_fft = d_lines + room.lines_bytes;
    job = {.band = {.grid = rays.grid,
                    .row = room.row,
                    .view_count = rays.view_count,
                    .views = (const view *)d_views},
           .plan = gridding_plan(&rays.grid, room.row.padded, rays.views, &tables,
                                 (const gridding_tables *)given.scratch),
           .row_step = rays.row_step,
           .view_step = rays.view_step,
           .lines = (float2 *)d_lines,
           .fft = {d_fft, room.fft_bytes, given.stream},
           .rest = d_fft + room.fft_bytes};
    TRY(cudaMemcpyAsync(given.scratch, &tables,
                        offsetof(gridding_tables, spokes) + rays.view_count * sizeof(spoke),
                        cudaMemcpyHostToDevice, given.stream));
    TRY(cudaMemcpyAsync(d_views, rays.views->list, rays.view_count * sizeof(view), cudaMemcpyHostToDevice,
                        given.stream));
    return true;
}

bool make_grid(const spectra_job &job, const float *d_slice, float2 *d_rows, float2 *d_grid,
               struct error *error) {
    const int side = job.plan.side, height = job.band.grid.height, pairs = (height + 1) / 2;
    pad_rows<<<pairs, THREADS, 0, job.fft.stream>>>(job.plan, job.band.grid.width, height, d_slice, d_rows);
    if (!fourier_transform(d_rows, side, pairs, true, job.fft, error))
        return false;
    part_rows<<<dim3(divide_up(side, 2 * PATCH), divide_up(side / 2 + 1, PATCH)), THREADS, 0,
                job.fft.stream>>>(d_rows, side, height, d_grid);
    return fourier_transform(d_grid, side, side / 2 + 1, true, job.fft, error);
}

/* A plan has one batch size, so the last batch also transforms stale lines, which nothing reads. */
bool launch_forward(const rays_job &given, struct error *error) {
    const rays &rays = *given.rays;
    const layout room(rays);
    spectra_job job;
    if (!begin(given, room, job, error))
        return false;
    const int side = room.side, padded = room.row.padded, pairs = (rays.view_count + 1) / 2;
    const int64_t each = grid_bytes(side) / sizeof(float2),
                  voxels = (int64_t)rays.grid.width * rays.grid.height;
    float2 *d_rows = (float2 *)job.rest, *d_grids = d_rows + each,
           *d_cells = d_grids + min(rays.slices, LANES) * each;
    for (int first = 0; first < rays.slices; first += LANES) {
        const int slices = min(LANES, rays.slices - first);
        for (int i = 0; i < slices; i++)
            if (!make_grid(job, given.in + (first + i) * voxels, d_rows, d_grids + i * each, error))
                return false;
        interleave<<<dim3(divide_up(side + 2 * RIM, 2 * PATCH), side / 2 + 2 * RIM), THREADS, 0,
                     given.stream>>>(d_grids, side, slices, d_cells);
        for (int pair = 0; pair < pairs; pair += room.batch_pairs) {
            const int count = min(room.batch_pairs, pairs - pair);
            sample_views<<<dim3(divide_up(padded / 2 + 1, THREADS / TEAM), count), THREADS, 0,
                           given.stream>>>(job, (const float4 *)d_cells, pair);
            if (!fourier_transform(job.lines, padded, room.batch_pairs * LANES, false, job.fft, error))
                return false;
            store_views<<<dim3(slices, count), THREADS, 0, given.stream>>>(job, pair,
                                                                           given.out + first * rays.row_step);
        }
    }
    return true;
}

bool launch_transposed(const rays_job &given, struct error *error) {
    const rays &rays = *given.rays;
    const layout room(rays);
    spectra_job job;
    if (!begin(given, room, job, error))
        return false;
    const filtered_format format = {GRIDDING_LANES, true, rays.single ? 2 : 1};
    gpu_slab &band = job.band;
    band.filtered = job.rest;
    band.group_bytes = room.spokes_bytes;
    band.output_scale = 1;
    for (int first = 0; first < rays.slices; first += GATHER_SLICES) {
        band.slices = min(GATHER_SLICES, rays.slices - first);
        band.tallies = given.tallies + first;
        band.voxels = given.out + (int64_t)first * rays.grid.width * rays.grid.height;
        const int groups = (int)divide_up(band.slices, GRIDDING_LANES), batch = room.batch_pairs * LANES;
        const int lines = groups * GRIDDING_LANES * ((rays.view_count + 1) / 2);
        for (int line = 0; line < lines; line += batch) {
            const int count = min(batch, lines - line);
            load_views<<<count, THREADS, 0, given.stream>>>(job, line, given.in + first * rays.row_step);
            if (!fourier_transform(job.lines, room.row.padded, batch, true, job.fft, error))
                return false;
            pack_spokes_launch(band, format, line, count, job.lines, given.stream);
        }
        if (!fourier_launch(band, job.plan, format.spoke_parts, job.rest + groups * room.spokes_bytes,
                            given.stream, error))
            return false;
    }
    return true;
}

} // namespace

extern const cuda_projector spectra_projector = {
    scratch_bytes, {false, launch_forward}, {true, launch_transposed}};
