/* Voxels in the smaller output types. */
#ifndef GPU_CUDA_CONVERT_CUH
#define GPU_CUDA_CONVERT_CUH

#include "gpu/cuda/common.cuh"

bool convert_launch(const float *d_voxels, int64_t count, const settings &settings, void *d_out,
                    cudaStream_t stream, struct error *error);

#endif
