/* Between device.cu, which owns the GPU's memory, and algebra.cu, which provides device_algebra() with it. */
#ifndef GPU_CUDA_ALGEBRA_CUH
#define GPU_CUDA_ALGEBRA_CUH

#include "gpu/cuda/common.cuh"

struct lent_gpu {
    gpu_slab slab; /* its raw pixels, views and calibration, once the stream gets to them */
    const float *d_view_shifts;
    char *d_work, *d_output;
    int64_t work_bytes;
    cudaStream_t stream;
};

/* Uploads a slab to a GPU that has no other in hand. The loan ends with the next device_submit. */
bool device_lend(const slab &slab, lent_gpu *lent, struct error *error);

/* The work space for this many slices, if the kernel's filtered views take `filtered_bytes`. */
int64_t algebra_bytes(const recipe &recipe, int64_t slices, int64_t filtered_bytes);

#endif
