/* Back-projection through the texture unit, which interpolates with 8-bit weights.
 * Method    one slice a launch. A warp covers 8 x 4 voxels in Z order, so that each quad of threads
 *           fetches neighbouring bins; a thread makes four voxels, 16 apart. */
#include "gpu/cuda/kernels/table.cuh"

namespace {

constexpr int BLOCK = 32, THREADS = 256;

__global__ void backproject(const gpu_slab slab, cudaTextureObject_t filtered, int slice) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int x = warp % 2 * 8 + (lane & 1) + (lane >> 1 & 2) + (lane >> 2 & 4);
    const int y = warp / 2 * 4 + (lane >> 1 & 1) + (lane >> 2 & 2);
    const int col = blockIdx.x * BLOCK, row = blockIdx.y * BLOCK;
    const int view_count = grid_block_is_live(&slab.grid, col, row, BLOCK, BLOCK) ? slab.view_count : 0;

    __shared__ float4 steps[THREADS]; /* where the block's corner falls; the step along x, and along y */
    float sums[4] = {};
    for (int first = 0; first < view_count; first += THREADS) {
        const int count = min(THREADS, view_count - first);
        __syncthreads();
        if ((int)threadIdx.x < count) {
            const view &view = slab.views[first + threadIdx.x];
            const double corner =
                slab.row.axis_bin + (slab.grid.x0 + col) * view.cos + (slab.grid.y0 - row) * view.sin;
            steps[threadIdx.x] = {(float)(corner + 0.5), (float)view.cos, (float)-view.sin,
                                  first + threadIdx.x + 0.5F};
        }
        __syncthreads();
#pragma unroll 4
        for (int i = 0; i < count; i++) {
            const float4 step = steps[i];
            for (int k = 0; k < 4; k++)
                sums[k] += tex2D<float>(
                    filtered, step.x + ((x + k % 2 * 16) * step.y + (y + k / 2 * 16) * step.z), step.w);
        }
    }
    for (int k = 0; k < 4; k++) {
        const int c = col + x + k % 2 * 16, r = row + y + k / 2 * 16;
        if (c < slab.grid.width && r < slab.grid.height)
            *voxel_at(slab, slice, c, r) =
                voxel_is_live(slab.grid, c, r) ? sums[k] * voxel_scale(slab, slice) : 0;
    }
}

bool launch(const gpu_slab &slab, cudaStream_t stream, texture_list *textures, struct error *error) {
    for (int slice = 0; slice < slab.slices; slice++) {
        cudaResourceDesc resource = {};
        resource.resType = cudaResourceTypePitch2D;
        resource.res.pitch2D = {slab.filtered + slice * slab.group_bytes, cudaCreateChannelDesc<float>(),
                                (size_t)slab.row.bins, (size_t)slab.view_count,
                                slab.pitch_bins * sizeof(float)};
        cudaTextureDesc sampling = {};
        sampling.addressMode[0] = sampling.addressMode[1] = cudaAddressModeBorder;
        sampling.filterMode = cudaFilterModeLinear;
        TRY(cudaCreateTextureObject(&textures->objects[textures->count], &resource, &sampling, nullptr));
        const dim3 blocks(divide_up(slab.grid.width, BLOCK), divide_up(slab.grid.height, BLOCK));
        backproject<<<blocks, THREADS, 0, stream>>>(slab, textures->objects[textures->count++], slice);
    }
    TRY(cudaGetLastError());
    return true;
}

} // namespace

extern const cuda_kernel texture_kernel = {
    {"texture", nullptr, false, 1U << INTERPOLATION_LINEAR, 5e-3, 1, 16, false}, {1, false}, nullptr, launch};
