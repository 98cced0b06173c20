/* Forward projection, four slices at a time.
 * Method    a thread follows one ray from line to line. A block takes neighbouring columns of neighbouring
 *           views, whose rays stay close, so nearly all its reads hit the first-level cache.
 * Layout    [line][place][slice]: first the slices' rows, then their columns, so that every ray goes down it.
 *           In float16 the texture unit interpolates; in float32 the ALUs do, at fixed-point positions.
 * Twin      reference_projection_error(). */
#include "gpu/cuda/kernels/joseph.cuh"

#include <type_traits>

#include "gpu/cuda/kernels/block.cuh"

namespace {

constexpr int LANES = 4, SIDE = 16, THREADS = SIDE * SIDE;
constexpr int64_t CROSSINGS_BYTES = (MAX_JOB_FRAMES * sizeof(crossing) + 511) / 512 * 512;
constexpr int MOST_TEXTURE_LINES = 65000;

struct group {
    int width, height, pitch; /* the last in texels */
    int slices, view_count, columns;
    const crossing *crossings;
    const slice_tally *tallies;
    const float *volumes;
    float *sinograms;
    void *texels;
    cudaTextureObject_t texture;
};

int pitch_for(int64_t width, int64_t height) {
    return (int)round_up(max64(width, height), SIDE);
}

/* A block covers a square of the longer side's size, so that the shorter lines end in zeros. */
template <class T> __global__ __launch_bounds__(THREADS) void pack_lines(const group job) {
    using Texel = texel<T, LANES>;
    __shared__ Texel tile[SIDE][SIDE + 1];
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE, left = blockIdx.x * SIDE,
              top = blockIdx.y * SIDE;
    Texel made;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        const bool inside = lane < job.slices && left + x < job.width && top + y < job.height;
        const int64_t at = ((int64_t)lane * job.height + top + y) * job.width + left + x;
        made.lane[lane] = (T)(inside ? job.volumes[at] * half_scale(job.tallies[lane]) : 0.0F);
    }
    tile[y][x] = made;
    __syncthreads();
    Texel *texels = (Texel *)job.texels;
    if (top + y < job.height)
        texels[(int64_t)(top + y) * job.pitch + left + x] = made;
    if (left + y < job.width)
        texels[(int64_t)(job.height + left + y) * job.pitch + top + x] = tile[x][y];
}

/* The lines on which any of a warp's rays may be inside the slice. They go in step, for the cache's sake. */
__device__ inline int2 lines_to_follow(float start, float per_line, int length, int lines) {
    const float per_voxel = 1 / copysignf(fmaxf(fabsf(per_line), 1e-12F), per_line);
    const float enters = (-2 - start) * per_voxel, leaves = (length + 1 - start) * per_voxel;
    int first = (int)fminf(lines, fmaxf(0, fminf(enters, leaves))),
        end = (int)fminf(lines, fmaxf(0, fmaxf(enters, leaves) + 1));
    if (first >= end)
        first = INT32_MAX, end = 0;
    for (int distance = 16; distance > 0; distance /= 2) {
        first = min(first, __shfl_xor_sync(~0U, first, distance));
        end = max(end, __shfl_xor_sync(~0U, end, distance));
    }
    return {first, end};
}

__device__ inline void add_scaled(float4 &sums, float weight, float4 values) {
    sums = {fmaf(weight, values.x, sums.x), fmaf(weight, values.y, sums.y), fmaf(weight, values.z, sums.z),
            fmaf(weight, values.w, sums.w)};
}

template <bool SINGLE> __global__ __launch_bounds__(THREADS) void project(const group job) {
    const int column = blockIdx.x * SIDE + threadIdx.x % SIDE, view = blockIdx.y * SIDE + threadIdx.x / SIDE;
    const crossing ray = job.crossings[min(view, job.view_count - 1)];
    const double start = ray.origin + min(column, job.columns - 1) * ray.per_column;
    const int length = ray.transposed ? job.height : job.width,
              lines = ray.transposed ? job.width : job.height;
    const int before = ray.transposed ? job.height : 0;
    const int2 span = lines_to_follow((float)start, (float)ray.per_line, length, lines);
    const int end = min(span.y, lines);

    float4 sums = {0, 0, 0, 0};
    if constexpr (SINGLE) {
        const int64_t origin = llrint(start * 0x1p32), step = llrint(ray.per_line * 0x1p32);
        for (int line = span.x; line < end; line++) {
            const int64_t position = origin + line * step;
            const int left = (int)(position >> 32);
            const float part = (float)(uint32_t)position * 0x1p-32F;
            const float4 *texels = (const float4 *)job.texels + (int64_t)(before + line) * job.pitch;
            if (left >= 0 && left < length)
                add_scaled(sums, 1 - part, texels[left]);
            if (left >= -1 && left < length - 1)
                add_scaled(sums, part, texels[left + 1]);
        }
    } else {
        const float origin = (float)(start + 0.5), step = (float)ray.per_line, top = before + 0.5F;
        float along = (float)span.x;
#pragma unroll 8
        for (int line = span.x; line < end; line++, along += 1)
            add_scaled(sums, 1, tex2D<float4>(job.texture, fmaf(along, step, origin), top + along));
    }

    const float lanes[] = {sums.x, sums.y, sums.z, sums.w};
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        if (lane < job.slices && column < job.columns && view < job.view_count)
            job.sinograms[((int64_t)lane * job.view_count + view) * job.columns + column] =
                lanes[lane] * (ray.length / half_scale(job.tallies[lane]));
}

template <bool SINGLE> void launch_groups(group job, int slices, cudaStream_t stream) {
    using T = std::conditional_t<SINGLE, float, __half>;
    const dim3 tiles(job.pitch / SIDE, job.pitch / SIDE),
        blocks(divide_up(job.columns, SIDE), divide_up(job.view_count, SIDE));
    for (int first = 0; first < slices; first += LANES) {
        job.slices = min(LANES, slices - first);
        pack_lines<T><<<tiles, THREADS, 0, stream>>>(job);
        project<SINGLE><<<blocks, THREADS, 0, stream>>>(job);
        job.tallies += LANES;
        job.volumes += (int64_t)LANES * job.width * job.height;
        job.sinograms += (int64_t)LANES * job.view_count * job.columns;
    }
}

} // namespace

int64_t joseph_bytes(int64_t width, int64_t height) {
    return CROSSINGS_BYTES + (width + height) * pitch_for(width, height) * sizeof(float4);
}

bool joseph_launch(const joseph_job &job, cudaStream_t stream, texture_list *textures, struct error *error) {
    static crossing crossings[MAX_JOB_FRAMES];
    const rays &rays = *job.rays;
    const int width = rays.grid.width, height = rays.grid.height;
    for (int view = 0; view < rays.views->count; view++)
        crossings[view] = crossing_of(&rays, view);
    TRY(cudaMemcpyAsync(job.d_scratch, crossings, rays.views->count * sizeof(crossing),
                        cudaMemcpyHostToDevice, stream));
    group first = {width,
                   height,
                   pitch_for(width, height),
                   0,
                   rays.views->count,
                   rays.columns,
                   (const crossing *)job.d_scratch,
                   job.d_tallies,
                   job.d_volumes,
                   job.d_sinograms,
                   job.d_scratch + CROSSINGS_BYTES,
                   0};
    if (job.single || width + height > MOST_TEXTURE_LINES) {
        launch_groups<true>(first, job.slices, stream);
    } else {
        if (!texture_make(first.texels, {LANES, true}, first.pitch, width + height, first.pitch, textures,
                          &first.texture, error))
            return false;
        launch_groups<false>(first, job.slices, stream);
    }
    TRY(cudaGetLastError());
    return true;
}
