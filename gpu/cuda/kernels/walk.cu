/* Joseph's projector in space, and its transpose, in float32.
 * Forward     a thread follows one ray through a copy of some of the volume's rows, laid out
 * [row][col][slice] in a margin of zeros. A warp has neighbouring detector rows, so its reads lie together.
 * Transpose   a block owns a box of voxels in shared memory, and spreads over it the rays of a few views at a
 *             time. It adds in whole numbers, which is quick, and the same in any order.
 * Twin        reference_ray_sum(). */
#include "gpu/cuda/kernels/block.cuh"
#include "gpu/cuda/kernels/projectors.cuh"
extern "C" {
#include "gpu/walk.h"
}

namespace {

constexpr int THREADS = 256, MARGIN = 2, PATCH = 32;
constexpr int64_t COPY_BYTES = 512 * MIB, LEAST_COPIED_ROWS = 4, MOST_COPIED_ROWS = 4096;
constexpr int64_t FANS_BYTES = (MAX_JOB_FRAMES * sizeof(fan) + 511) / 512 * 512;

struct walk_job {
    int size[3], view_count, rows, columns;
    int64_t row_step, view_step;
    detector_map map;
    const fan *fans;
    const float *in;
    float *out;
};

struct box_copy {
    struct box box;
    int steps[3];
    float *values;
};

box_copy copy_for(const rays &rays) {
    const int pitch = (int)round_up(rays.slices + 2 * MARGIN, 8),
              plane = pitch * (rays.grid.width + 2 * MARGIN);
    const int64_t most = clamp64(COPY_BYTES / 4 / plane - 2 * MARGIN, LEAST_COPIED_ROWS, MOST_COPIED_ROWS);
    const int64_t rows = divide_up(rays.grid.height, divide_up(rays.grid.height, most));
    return {{{0, 0, 0}, {rays.grid.width, (int)rows, rays.slices}}, {pitch, plane, 1}, nullptr};
}

__global__ __launch_bounds__(THREADS) void fill_copy(const walk_job job, const box_copy copy) {
    __shared__ float patch[PATCH][PATCH + 1];
    const int near = threadIdx.x % PATCH, x = blockIdx.x * PATCH - MARGIN, z = blockIdx.y * PATCH - MARGIN,
              y = blockIdx.z - MARGIN;
    for (int far = threadIdx.x / PATCH; far < PATCH; far += THREADS / PATCH) {
        const bool inside = (unsigned)(x + near) < job.size[0] && (unsigned)y < copy.box.size[1] &&
                            (unsigned)(z + far) < job.size[2];
        patch[far][near] =
            inside
                ? job.in[((int64_t)(z + far) * job.size[1] + copy.box.first[1] + y) * job.size[0] + x + near]
                : 0;
    }
    __syncthreads();
    for (int far = threadIdx.x / PATCH; far < PATCH; far += THREADS / PATCH)
        if (x + far < job.size[0] + MARGIN && z + near < job.size[2] + MARGIN)
            copy.values[(y + MARGIN) * copy.steps[1] + (x + far + MARGIN) * copy.steps[0] + z + near +
                        MARGIN] = patch[near][far];
}

/* A block has 2^row_bits rows. */
__global__ __launch_bounds__(THREADS) void project(const __grid_constant__ walk_job job,
                                                   const __grid_constant__ box_copy copy, int row_bits) {
    const int row = (blockIdx.z << row_bits) + (threadIdx.x & ((1 << row_bits) - 1)), view = blockIdx.y;
    const int column = blockIdx.x * (THREADS >> row_bits) + (threadIdx.x >> row_bits);
    const bool is_pixel = row < job.rows && column < job.columns;
    const walk walk = walk_of(&job.map, &job.fans[view], column, row, &copy.box);
    const int end = is_pixel ? walk.end : 0;
    /* A warp's rays go in step, or their reads would lie apart. */
    int first = walk.first < end ? walk.first : INT32_MAX;
    for (int distance = 16; distance > 0; distance /= 2)
        first = min(first, __shfl_xor_sync(~0U, first, distance));
    const int along = WALK_ALONG(walk.axis, copy.steps), near = WALK_ACROSS(walk.axis, copy.steps, 0),
              far = WALK_ACROSS(walk.axis, copy.steps, 1);
    const float first_u = walk.at[0] + MARGIN, first_v = walk.at[1] + MARGIN;
    float sum = 0, plane = first;
#pragma unroll 4
    for (int i = first; i < end; i++, plane++) {
        const float u = fmaf(plane, walk.step[0], first_u), v = fmaf(plane, walk.step[1], first_v);
        const whole_part whole_u(u), whole_v(v);
        /* The margin's first corner is zero. */
        const int at =
            i >= walk.first ? (i + MARGIN) * along + whole_u.as_int() * near + whole_v.as_int() * far : 0;
        const float a = __ldg(copy.values + at), b = __ldg(copy.values + (at + near)),
                    c = __ldg(copy.values + (at + far)), d = __ldg(copy.values + (at + near + far));
        const float part_u = u - whole_u.as_float(), lower = fmaf(part_u, b - a, a),
                    upper = fmaf(part_u, d - c, c);
        sum += fmaf(v - whole_v.as_float(), upper - lower, lower);
    }
    float *out = job.out + view * job.view_step + row * job.row_step + column;
    if (is_pixel && copy.box.first[1] == 0)
        *out = sum * walk.length;
    else if (walk.first < end)
        *out += sum * walk.length;
}

constexpr int SIDE = 16, DEPTH = 32, BATCH = 8; /* a box's size, and the views between two roundings */
constexpr int COLUMN_STEP = DEPTH + 3, ROW_STEP = (SIDE + 2) * COLUMN_STEP, CELLS = (SIDE + 2) * ROW_STEP;
static_assert(SIDE * SIDE == THREADS, "a thread has the voxels above each other");

struct batch {
    fan fans[BATCH];
    footprint on[BATCH];
    float sizes[THREADS / 32];
};

/* Gives each thread its share of the batch's pixels, with neighbouring threads on neighbouring rows. */
template <class Visit> __device__ inline void each_pixel(const batch &batch, const Visit &visit) {
    int view = 0;
    for (int index = threadIdx.x;; index += THREADS) {
        for (; view < BATCH && index >= batch.on[view].columns * batch.on[view].rows; view++)
            index -= batch.on[view].columns * batch.on[view].rows;
        if (view == BATCH)
            return;
        const footprint on = batch.on[view];
        const int column = (unsigned)index / (unsigned)on.rows;
        visit(view, on.column + column, on.row + index - column * on.rows);
    }
}

/* So that no cell overflows even if all the batch's rays go through it. */
__device__ inline float find_scale(const walk_job &job, const float *views, batch &batch) {
    float size = 0;
    for (int view = 0; view < BATCH; view++) {
        const footprint on = batch.on[view];
        for (int row = on.row + threadIdx.x / 32; row < on.row + on.rows; row += THREADS / 32)
            for (int column = on.column + threadIdx.x % 32; column < on.column + on.columns; column += 32)
                size += fabsf(__ldg(views + view * job.view_step + row * job.row_step + column));
    }
    for (int distance = 16; distance > 0; distance /= 2)
        size += __shfl_xor_sync(~0U, size, distance);
    batch.sizes[threadIdx.x / 32] = size;
    __syncthreads();
    size = 1e-28F;
    for (const float own : batch.sizes)
        size += own;
    return 0x1p31F / LONGEST_STEP / size;
}

__device__ inline void spread(const walk &walk, float value, int *cells) {
    constexpr int steps[] = {COLUMN_STEP, ROW_STEP, 1};
    const int along = WALK_ALONG(walk.axis, steps), near = WALK_ACROSS(walk.axis, steps, 0),
              far = WALK_ACROSS(walk.axis, steps, 1);
    const float first_u = walk.at[0] + 1, first_v = walk.at[1] + 1;
    float plane = walk.first;
    for (int i = walk.first; i < walk.end; i++, plane++) {
        const float u = fmaf(plane, walk.step[0], first_u), v = fmaf(plane, walk.step[1], first_v);
        const whole_part whole_u(u), whole_v(v);
        int *cell = cells + ((i + 1) * along + whole_u.as_int() * near + whole_v.as_int() * far);
        const float part_u = u - whole_u.as_float(), upper = value * (v - whole_v.as_float()),
                    lower = value - upper;
        atomicAdd(cell, __float2int_rn(fmaf(-lower, part_u, lower)));
        atomicAdd(cell + near, __float2int_rn(lower * part_u));
        atomicAdd(cell + far, __float2int_rn(fmaf(-upper, part_u, upper)));
        atomicAdd(cell + near + far, __float2int_rn(upper * part_u));
    }
}

__global__ __launch_bounds__(THREADS, 3) void transpose(const __grid_constant__ walk_job job,
                                                        int first_layer) {
    __shared__ int cells[CELLS];
    __shared__ batch batch;
    const int left = blockIdx.x * SIDE, top = blockIdx.y * SIDE, low = (first_layer + blockIdx.z) * DEPTH;
    const box box = {
        {left, top, low},
        {min(SIDE, job.size[0] - left), min(SIDE, job.size[1] - top), min(DEPTH, job.size[2] - low)}};
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
    int *own = cells + (y + 1) * ROW_STEP + (x + 1) * COLUMN_STEP + 1; /* the margin is never read */
    float sums[DEPTH] = {};
    for (int z = 0; z < DEPTH; z++)
        own[z] = 0;
    for (int first = 0; first < job.view_count; first += BATCH) {
        const float *views = job.in + first * job.view_step;
        if (threadIdx.x < BATCH) {
            const int view = first + threadIdx.x;
            batch.fans[threadIdx.x] = job.fans[min(view, job.view_count - 1)];
            batch.on[threadIdx.x] = view < job.view_count ? footprint_of(&job.map, &batch.fans[threadIdx.x],
                                                                         &box, job.columns, job.rows)
                                                          : footprint{};
        }
        __syncthreads();
        const float scale = find_scale(job, views, batch), back = 1 / scale;
        each_pixel(batch, [&](int view, int column, int row) {
            const float value = __ldg(views + view * job.view_step + row * job.row_step + column);
            const walk walk = walk_of(&job.map, &batch.fans[view], column, row, &box);
            spread(walk, value * scale * walk.length, cells);
        });
        __syncthreads();
#pragma unroll
        for (int z = 0; z < DEPTH; z++) {
            sums[z] = fmaf(own[z], back, sums[z]);
            own[z] = 0;
        }
    }
#pragma unroll
    for (int z = 0; z < DEPTH; z++)
        if (x < box.size[0] && y < box.size[1] && z < box.size[2])
            job.out[((int64_t)(low + z) * job.size[1] + top + y) * job.size[0] + left + x] = sums[z];
}

int64_t scratch_bytes(const rays &rays) {
    const box_copy copy = copy_for(rays);
    return FANS_BYTES + INT64_C(4) * copy.steps[1] * (copy.box.size[1] + 2 * MARGIN);
}

bool begin(const rays_job &given, walk_job &job, struct error *error) {
    const rays &rays = *given.rays;
    job = {{rays.grid.width, rays.grid.height, rays.slices},
           rays.view_count,
           rays.rows,
           rays.columns,
           rays.row_step,
           rays.view_step,
           rays.map,
           (const fan *)given.scratch,
           given.in,
           given.out};
    TRY(cudaMemcpyAsync(given.scratch, rays.fans, rays.view_count * sizeof(fan), cudaMemcpyHostToDevice,
                        given.stream));
    return true;
}

/* A large volume takes longer than a worker may be silent. */
bool take_breath(double updates, double &unheard, cudaStream_t stream, struct error *error) {
    if ((unheard += updates) < 1e11)
        return true;
    unheard = 0;
    TRY(cudaStreamSynchronize(stream));
    report_progress();
    return true;
}

bool launch_forward(const rays_job &given, struct error *error) {
    walk_job job;
    if (!begin(given, job, error))
        return false;
    box_copy copy = copy_for(*given.rays);
    copy.values = (float *)(given.scratch + FANS_BYTES);
    int row_bits = 0;
    while (row_bits < 5 && 1 << row_bits < job.rows)
        row_bits++;
    const dim3 blocks(divide_up(job.columns, THREADS >> row_bits), job.view_count,
                      divide_up(job.rows, 1 << row_bits));
    double unheard = 0;
    for (int *first = &copy.box.first[1], *rows = &copy.box.size[1]; *first < job.size[1]; *first += *rows) {
        *rows = min(*rows, job.size[1] - *first);
        const dim3 patches(divide_up(job.size[0] + 2 * MARGIN, PATCH),
                           divide_up(job.size[2] + 2 * MARGIN, PATCH), *rows + 2 * MARGIN);
        fill_copy<<<patches, THREADS, 0, given.stream>>>(job, copy);
        project<<<blocks, THREADS, 0, given.stream>>>(job, copy, row_bits);
        if (!take_breath((double)*rows * job.size[0] * job.size[2] * job.view_count, unheard, given.stream,
                         error))
            return false;
    }
    return true;
}

bool launch_transposed(const rays_job &given, struct error *error) {
    walk_job job;
    if (!begin(given, job, error))
        return false;
    const double layer_updates = (double)job.size[0] * job.size[1] * DEPTH * job.view_count;
    const int layers = (int)divide_up(job.size[2], DEPTH),
              step = (int)fmin(layers, ceil(2e11 / layer_updates));
    double unheard = 0;
    for (int first = 0; first < layers; first += step) {
        transpose<<<dim3(divide_up(job.size[0], SIDE), divide_up(job.size[1], SIDE),
                         min(step, layers - first)),
                    THREADS, 0, given.stream>>>(job, first);
        if (!take_breath(step * layer_updates, unheard, given.stream, error))
            return false;
    }
    return true;
}

} // namespace

extern const cuda_projector walk_projector = {
    scratch_bytes, {false, launch_forward}, {false, launch_transposed}};
