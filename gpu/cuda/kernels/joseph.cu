/* Joseph's projector where slices are rows, and its transpose, of eight slices at a time in float16, or four
 * in float32. Method    a thread follows one ray from line to line, at fixed-point positions. A block takes
 * neighbouring columns of neighbouring views, whose rays stay close, so nearly all its reads hit the
 * first-level cache. That is quicker than the texture unit. STRIDE lines are summed in the texels' precision,
 *           and those sums in float32.
 *           In the transpose a thread has one voxel, and goes from view to view likewise.
 * Layout    [line][place][slice], in a margin of zeros: first the slices' rows, then their columns, so that
 *           every ray goes down it.
 * Twin      reference_ray_sum(). */
#include "gpu/cuda/kernels/projectors.cuh"

#include <type_traits>

#include "gpu/cuda/kernels/block.cuh"

namespace {

constexpr int SIDE = 16, THREADS = SIDE * SIDE, MARGIN = 2, STRIDE = 4;
constexpr int64_t VIEWS_BYTES = (MAX_JOB_FRAMES * sizeof(crossing) + 511) / 512 * 512;
static_assert(sizeof(landing) <= sizeof(crossing));

template <class T> constexpr int LANES = sizeof(uint4) / sizeof(T);

struct group {
    int width, height, padded_width, padded_height;
    int slices, view_count, columns;
    int64_t row_step, view_step;
    const void *views; /* their crossings, or in the transpose their landings */
    const slice_tally *tallies;
    const float *in;
    float *out;
    uint4 *texels;
};

int padded(int64_t side) {
    return (int)round_up(side + 2 * MARGIN, SIDE);
}

/* A stride's sum stays within float16's range. */
__device__ inline float lane_scale(const group &job, int lane) {
    return half_scale(job.tallies[lane]) / STRIDE;
}

template <class T> __global__ __launch_bounds__(THREADS) void pack_lines(const group job) {
    using Texel = texel<T, LANES<T>>;
    __shared__ Texel tile[SIDE][SIDE + 1];
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE, left = blockIdx.x * SIDE,
              top = blockIdx.y * SIDE;
    const int col = left + x - MARGIN, row = top + y - MARGIN;
    const bool inside = col >= 0 && col < job.width && row >= 0 && row < job.height;
    Texel made;
#pragma unroll
    for (int lane = 0; lane < LANES<T>; lane++) {
        const int64_t at = ((int64_t)lane * job.height + row) * job.width + col;
        made.lane[lane] = (T)(inside && lane < job.slices ? job.in[at] * lane_scale(job, lane) : 0.0F);
    }
    tile[y][x] = made;
    __syncthreads();
    Texel *rows = (Texel *)job.texels, *columns = rows + (int64_t)job.padded_width * job.padded_height;
    rows[(int64_t)(top + y) * job.padded_width + left + x] = made;
    columns[(int64_t)(left + y) * job.padded_height + top + x] = tile[x][y];
}

/* The lines on which any of a warp's rays may be inside the slice. They go in step, for the cache's sake. */
__device__ inline int2 lines_to_follow(float start, float per_line, int length, int lines) {
    const float per_voxel = 1 / copysignf(fmaxf(fabsf(per_line), 1e-12F), per_line);
    const float enters = -start * per_voxel, leaves = (length - start) * per_voxel;
    int first = (int)fminf(lines, fmaxf(0, fminf(enters, leaves))),
        end = (int)fminf(lines, fmaxf(0, fmaxf(enters, leaves) + 1));
    if (first >= end)
        first = lines, end = 0;
    for (int distance = 16; distance > 0; distance /= 2) {
        first = min(first, __shfl_xor_sync(~0U, first, distance));
        end = max(end, __shfl_xor_sync(~0U, end, distance));
    }
    return {first / STRIDE * STRIDE, end};
}

/* A texel is four words, each of one float32 or two float16. */
__device__ inline void interpolate(float &sum, float left, float right, float part) {
    sum = fmaf(part, right, fmaf(1 - part, left, sum));
}

__device__ inline void interpolate(__half2 &sum, __half2 left, __half2 right, float part) {
    const __half2 weights = __floats2half2_rn(1 - part, part);
    sum = __hfma2(__high2half2(weights), right, __hfma2(__low2half2(weights), left, sum));
}

template <class T> __global__ __launch_bounds__(THREADS, 4) void project(const group job) {
    using Word = std::conditional_t<sizeof(T) == 4, float, __half2>;
    const int column = blockIdx.x * SIDE + threadIdx.x % SIDE, view = blockIdx.y * SIDE + threadIdx.x / SIDE;
    const crossing ray = ((const crossing *)job.views)[min(view, job.view_count - 1)];
    const double start =
        ray.origin + min(column, job.columns - 1) * ray.per_column + MARGIN * (1 - ray.per_line);
    const int length = ray.transposed ? job.padded_height : job.padded_width,
              lines = ray.transposed ? job.padded_width : job.padded_height;
    const int2 span = lines_to_follow((float)start, (float)ray.per_line, length, lines);
    const uint4 *texels = job.texels + (int64_t)ray.transposed * lines * length;
    uint32_t line = (uint32_t)span.x * length; /* its first texel */
    const int64_t step = llrint(ray.per_line * 0x1p32);
    int64_t position = llrint(start * 0x1p32) + span.x * step;

    float sums[LANES<T>] = {};
    for (int first = span.x; first < min(span.y, lines); first += STRIDE) {
        Word stride[4] = {};
#pragma unroll
        for (int i = 0; i < STRIDE; i++, position += step, line += length) {
            /* Beyond either end, a ray reads the last margin. */
            const uint4 *pair =
                texels + (line + min((uint32_t)(position >> 32), (uint32_t)(length - MARGIN)));
            const uint4 left = __ldg(pair), right = __ldg(pair + 1);
            const float part = __uint_as_float((uint32_t)position >> 9 | __float_as_uint(1)) - 1;
#pragma unroll
            for (int word = 0; word < 4; word++)
                interpolate(stride[word], ((const Word *)&left)[word], ((const Word *)&right)[word], part);
        }
#pragma unroll
        for (int lane = 0; lane < LANES<T>; lane++)
            sums[lane] += (float)((const T *)stride)[lane];
    }

#pragma unroll
    for (int lane = 0; lane < LANES<T>; lane++)
        if (lane < job.slices && column < job.columns && view < job.view_count)
            job.out[lane * job.row_step + view * job.view_step + column] =
                sums[lane] * (ray.length / lane_scale(job, lane));
}

template <class T> __global__ __launch_bounds__(THREADS) void pack_views(const group job) {
    const int view = blockIdx.x, length = job.columns + 2 * MARGIN;
    for (int place = threadIdx.x; place < length; place += THREADS) {
        const int column = place - MARGIN;
        texel<T, LANES<T>> made;
#pragma unroll
        for (int lane = 0; lane < LANES<T>; lane++)
            made.lane[lane] =
                (T)(column >= 0 && column < job.columns && lane < job.slices
                        ? job.in[lane * job.row_step + view * job.view_step + column] * lane_scale(job, lane)
                        : 0.0F);
        ((texel<T, LANES<T>> *)job.texels)[(int64_t)view * length + place] = made;
    }
}

__device__ inline void weigh(float &sum, float left, float right, float2 weights) {
    sum = fmaf(weights.y, right, fmaf(weights.x, left, sum));
}

__device__ inline void weigh(__half2 &sum, __half2 left, __half2 right, float2 weights) {
    const __half2 both = __float22half2_rn(weights);
    sum = __hfma2(__high2half2(both), right, __hfma2(__low2half2(both), left, sum));
}

template <class T> __global__ __launch_bounds__(THREADS, 4) void transpose(const group job) {
    using Word = std::conditional_t<sizeof(T) == 4, float, __half2>;
    __shared__ block_view views[THREADS];
    __shared__ float lengths[THREADS];
    const int2 place = z_order(threadIdx.x);
    const int left = blockIdx.x * SIDE, top = blockIdx.y * SIDE, length = job.columns + 2 * MARGIN;
    const float x = place.x, y = place.y;
    float sums[LANES<T>] = {};
    for (int first = 0; first < job.view_count; first += THREADS) {
        const int own = first + threadIdx.x, count = min(THREADS, job.view_count - first);
        const landing at = ((const landing *)job.views)[min(own, job.view_count - 1)];
        const double corner = MARGIN + at.origin + left * at.per_col + top * at.per_row;
        const int first_bin = __double2int_rd(corner) - 2 * SIDE;
        __syncthreads();
        views[threadIdx.x] = {(float)(corner - first_bin), (float)at.per_col, (float)at.per_row, first_bin};
        lengths[threadIdx.x] = own < job.view_count ? at.length : 0;
        __syncthreads();
        for (int done = 0; done < count; done += STRIDE) {
            Word stride[4] = {};
#pragma unroll
            for (int i = done; i < done + STRIDE; i++) {
                const block_view view = views[i];
                const float position = fmaf(x, view.step_x, fmaf(y, view.step_y, view.corner)),
                            ray = lengths[i];
                const whole_part whole(position);
                /* Beyond either end, a voxel reads the last margin. */
                const uint4 *pair = job.texels + ((uint32_t)min(first + i, job.view_count - 1) * length +
                                                  min((uint32_t)(view.first_bin + whole.as_int()),
                                                      (uint32_t)(length - MARGIN)));
                const uint4 low = __ldg(pair), high = __ldg(pair + 1);
                const float fall = ray * (position - whole.as_float());
                const float2 weights = {ray * __saturatef(1 - fall), ray * __saturatef(1 - ray + fall)};
#pragma unroll
                for (int word = 0; word < 4; word++)
                    weigh(stride[word], ((const Word *)&low)[word], ((const Word *)&high)[word], weights);
            }
#pragma unroll
            for (int lane = 0; lane < LANES<T>; lane++)
                sums[lane] += (float)((const T *)stride)[lane];
        }
    }
#pragma unroll
    for (int lane = 0; lane < LANES<T>; lane++)
        if (lane < job.slices && left + place.x < job.width && top + place.y < job.height)
            job.out[((int64_t)lane * job.height + top + place.y) * job.width + left + place.x] =
                sums[lane] / lane_scale(job, lane);
}

template <class T, bool FORWARD> void launch_groups(group job, int slices, cudaStream_t stream) {
    const int64_t voxels = (int64_t)job.width * job.height;
    for (int first = 0; first < slices; first += LANES<T>) {
        job.slices = min(LANES<T>, slices - first);
        if (FORWARD) {
            pack_lines<T>
                <<<dim3(job.padded_width / SIDE, job.padded_height / SIDE), THREADS, 0, stream>>>(job);
            project<T>
                <<<dim3(divide_up(job.columns, SIDE), divide_up(job.view_count, SIDE)), THREADS, 0, stream>>>(
                    job);
        } else {
            pack_views<T><<<job.view_count, THREADS, 0, stream>>>(job);
            transpose<T>
                <<<dim3(divide_up(job.width, SIDE), divide_up(job.height, SIDE)), THREADS, 0, stream>>>(job);
        }
        job.tallies += LANES<T>;
        job.in += LANES<T> * (FORWARD ? voxels : job.row_step);
        job.out += LANES<T> * (FORWARD ? job.row_step : voxels);
    }
}

int64_t scratch_bytes(const rays &rays) {
    return VIEWS_BYTES +
           sizeof(uint4) * max64(INT64_C(2) * padded(rays.grid.width) * padded(rays.grid.height),
                                 (int64_t)rays.view_count * (rays.columns + 2 * MARGIN));
}

template <bool FORWARD> bool launch(const rays_job &job, struct error *error) {
    static std::conditional_t<FORWARD, crossing, landing> views[MAX_JOB_FRAMES];
    const rays &rays = *job.rays;
    const int width = rays.grid.width, height = rays.grid.height;
    for (int view = 0; view < rays.view_count; view++)
        if constexpr (FORWARD)
            views[view] = crossing_of(&rays, view);
        else
            views[view] = landing_of(&rays, view);
    TRY(cudaMemcpyAsync(job.scratch, views, rays.view_count * sizeof *views, cudaMemcpyHostToDevice,
                        job.stream));
    const group first = {width,
                         height,
                         padded(width),
                         padded(height),
                         0,
                         rays.view_count,
                         rays.columns,
                         rays.row_step,
                         rays.view_step,
                         job.scratch,
                         job.tallies,
                         job.in,
                         job.out,
                         (uint4 *)(job.scratch + VIEWS_BYTES)};
    (rays.single ? launch_groups<float, FORWARD> : launch_groups<__half, FORWARD>)(first, rays.slices,
                                                                                   job.stream);
    return true;
}

} // namespace

extern const cuda_projector joseph_projector = {scratch_bytes, {true, launch<true>}, {true, launch<false>}};
