/* One block's back-projection from shared memory, in float32.
 * Method    the window that the block sees of each view is staged as a cell per bin, in a form that leaves
 *           one load and one or two additions for each update. Threads lie in Z order, so that a warp's
 *           cells never share a bank, and a thread makes four voxels of each slice. */
#pragma once

#include "gpu/cuda/kernels/block.cuh"
#include "gpu/position.h"

constexpr int STAGED_THREADS = 256;

/* Between a bin and the next the row is base + position * slope, which needs no fraction. */
struct linear_cells {
    using cell = float2;
    using geometry = block_view;

    static __device__ geometry geometry_of(const gpu_slab &slab, int view, int col, int row) {
        return block_view_of(slab, view, col, row);
    }
    static __device__ cell make(int bin, float left, float right) {
        return {fmaf(-bin, right - left, left), right - left};
    }
    static __device__ float read(const cell *cells, const geometry &view, int x, int y) {
        const float position = fmaf(x, view.step_x, fmaf(y, view.step_y, view.corner));
        const cell line = cells[whole_part(position).as_int()];
        return fmaf(position, line.y, line.x);
    }
};

/* A cell holds the row at each position that a voxel can round to: one for nearest, four for oversampled. */
template <int INTERPOLATION> struct rounded_cells {
    static constexpr int BITS = INTERPOLATION == INTERPOLATION_NEAREST ? 0 : 2, STEPS = 1 << BITS;
    using cell = texel<float, STEPS>;
    struct alignas(16) geometry {
        int64_t corner, step_x, step_y;
        int first_bin;
    };

    static __device__ geometry geometry_of(const gpu_slab &slab, int view, int col, int row) {
        const fixed_view fixed = fixed_view_of(&slab.grid, &slab.row, &slab.views[view], INTERPOLATION);
        const int first = block_view_of(slab, view, col, row).first_bin;
        return {fixed.origin + col * fixed.step_x + row * fixed.step_y - first * ONE_BIN, fixed.step_x,
                fixed.step_y, first};
    }
    static __device__ cell make(int, float left, float right) {
        cell made = {left};
        for (int i = 1; i < STEPS; i++)
            made.lane[i] = fmaf((float)i / STEPS, right - left, left);
        return made;
    }
    static __device__ float read(const cell *cells, const geometry &view, unsigned x, unsigned y) {
        const int64_t position = view.corner + x * view.step_x + y * view.step_y;
        return ((const float *)cells)[(int)(position >> (POSITION_BITS - BITS))];
    }
};

/* The slices are stored LANES to a texel of T. A slice's sums do not depend on SLICES. */
template <class Cells, int SLICES, class T, int LANES>
__device__ void block_by_staging(const gpu_slab &slab, int first_slice) {
    constexpr int THREADS = STAGED_THREADS, APART = BLOCK / 2;
    constexpr int FIT = 512 / SLICES / sizeof(typename Cells::cell), BATCH = FIT < 32 ? FIT : 32; /* 24 KiB */
    static_assert(SLICES % LANES == 0 && THREADS % BATCH == 0, "groups and batches are whole");
    const int2 place = z_order(threadIdx.x);
    const int col = blockIdx.x * BLOCK, row = blockIdx.y * BLOCK;
    const int view_count = grid_block_is_live(&slab.grid, col, row, BLOCK, BLOCK) ? slab.view_count : 0;

    __shared__ typename Cells::geometry geometries[THREADS];
    __shared__ typename Cells::cell cells[BATCH][SLICES][WINDOW];
    float sums[4][SLICES] = {};
    for (int first = 0; first < view_count; first += BATCH) {
        if (first % THREADS == 0) {
            geometries[threadIdx.x] =
                Cells::geometry_of(slab, min(first + (int)threadIdx.x, view_count - 1), col, row);
            __syncthreads();
        }
        const auto *batch = &geometries[first % THREADS];
        const int count = min(BATCH, view_count - first);
#pragma unroll 3
        for (int item = threadIdx.x; item < count * WINDOW; item += THREADS) {
            const int i = item / WINDOW, bin = item % WINDOW, from = batch[i].first_bin + bin;
            for (int slice = 0; slice < SLICES; slice += LANES) {
                const int group = (first_slice + slice) / LANES;
                const auto left = texel_at<texel<T, LANES>>(slab, group, first + i, from);
                const auto right = texel_at<texel<T, LANES>>(slab, group, first + i, from + 1);
                for (int lane = 0; lane < LANES; lane++)
                    cells[i][slice + lane][bin] = Cells::make(bin, left.lane[lane], right.lane[lane]);
            }
        }
        __syncthreads();
#pragma unroll 4
        for (int i = 0; i < count; i++) {
            const auto view = batch[i];
            for (int k = 0; k < 4; k++)
                for (int slice = 0; slice < SLICES; slice++)
                    sums[k][slice] +=
                        Cells::read(cells[i][slice], view, place.x + k % 2 * APART, place.y + k / 2 * APART);
        }
        __syncthreads();
    }

    float scales[SLICES];
    load_scales(slab, first_slice, scales);
#pragma unroll
    for (int k = 0; k < 4; k++)
        store_voxel(slab, first_slice, col + place.x + k % 2 * APART, row + place.y + k / 2 * APART, sums[k],
                    scales);
}
