#include "gpu/cuda/kernels/table.cuh"

extern const cuda_kernel texture_kernel, wgmma_kernel;

const cuda_kernel *const cuda_kernels[] = {&texture_kernel, &wgmma_kernel};
const int cuda_kernel_count = COUNT_OF(cuda_kernels);
static_assert(COUNT_OF(cuda_kernels) <= MAX_KERNELS, "a worker's card has room for them");
