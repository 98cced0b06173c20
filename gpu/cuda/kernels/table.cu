#include "gpu/cuda/kernels/table.cuh"

extern const cuda_kernel wgmma_kernel, mma_kernel, shared_kernel, hybrid_kernel, texture_kernel,
    texture2_kernel, texture4_kernel, texture_split_kernel, cone_kernel, cone_single_kernel, fourier_kernel,
    fourier_single_kernel, poses_kernel, poses_single_kernel;

const cuda_kernel *const cuda_kernels[] = {&wgmma_kernel,       &mma_kernel,           &shared_kernel,
                                           &hybrid_kernel,      &texture_kernel,       &texture2_kernel,
                                           &texture4_kernel,    &texture_split_kernel, &cone_kernel,
                                           &cone_single_kernel, &fourier_kernel,       &fourier_single_kernel,
                                           &poses_kernel,       &poses_single_kernel};
const int cuda_kernel_count = COUNT_OF(cuda_kernels);
static_assert(COUNT_OF(cuda_kernels) <= MAX_KERNELS, "a worker's card has room for them");
