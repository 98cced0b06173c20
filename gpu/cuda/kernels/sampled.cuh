/* One block's back-projection through the texture unit, which interpolates with 8-bit weights.
 * Method    a fetch takes as long for 8 bytes as for 4, so a texel holds up to four slices. Threads lie in
 *           Z order, so that each quad fetches neighbouring bins, and a thread makes four voxels. With
 *           SPLIT = 4, four threads of a warp take a voxel's views in turn and add up by shuffles: blocks
 *           are then a quarter as large, and a small slice still fills the GPU. */
#pragma once

#include "gpu/cuda/kernels/block.cuh"

constexpr int SAMPLED_THREADS = 256;
template <int SPLIT> constexpr int SAMPLED_SIDE = SPLIT == 1 ? BLOCK : BLOCK / 2;

template <int LANES, int SPLIT>
__device__ void block_by_sampling(const gpu_slab &slab, cudaTextureObject_t filtered, int first_slice) {
    static_assert(SPLIT == 1 || SPLIT == 4, "a block is square");
    constexpr int THREADS = SAMPLED_THREADS, SIDE = SAMPLED_SIDE<SPLIT>, APART = SIDE / 2, RUN = 32 / SPLIT;
    const int turn = threadIdx.x % 32 / RUN;
    const int2 place = z_order(threadIdx.x / 32 * RUN + threadIdx.x % RUN);
    const int col = blockIdx.x * SIDE, row = blockIdx.y * SIDE;
    const int view_count = grid_block_is_live(&slab.grid, col, row, SIDE, SIDE) ? slab.view_count : 0;

    __shared__ float4 steps[THREADS]; /* the corner's position, the steps along x and y, the texture's row */
    float sums[4][LANES] = {};
    for (int first = 0; first < view_count; first += THREADS) {
        const int count = min(THREADS, view_count - first);
        __syncthreads();
        if ((int)threadIdx.x < count) {
            const block_view view = block_view_of(slab, first + threadIdx.x, col, row);
            steps[threadIdx.x] = {view.first_bin + (view.corner + 0.5F), view.step_x, view.step_y,
                                  first + threadIdx.x + 0.5F};
        }
        __syncthreads();
#pragma unroll 4
        for (int i = turn; i < count; i += SPLIT) {
            const float4 step = steps[i];
            for (int k = 0; k < 4; k++) {
                const float x = place.x + k % 2 * APART, y = place.y + k / 2 * APART;
                const float4 got = tex2D<float4>(filtered, step.x + (x * step.y + y * step.z), step.w);
                const float lanes[] = {got.x, got.y, got.z, got.w};
                for (int lane = 0; lane < LANES; lane++)
                    sums[k][lane] += lanes[lane];
            }
        }
    }

    float scales[LANES];
    load_scales(slab, first_slice, scales);
#pragma unroll
    for (int k = 0; k < 4; k++) {
        for (float &sum : sums[k])
            for (int distance = RUN; distance < 32; distance *= 2)
                sum += __shfl_xor_sync(~0U, sum, distance);
        if (turn == 0)
            store_voxel(slab, first_slice, col + place.x + k % 2 * APART, row + place.y + k / 2 * APART,
                        sums[k], scales);
    }
}
