/* From raw pixels to filtered views, on cuFFT. */
#ifndef GPU_CUDA_FILTER_CUH
#define GPU_CUDA_FILTER_CUH

#include "gpu/cuda/common.cuh"

bool filter_open(cudaStream_t stream, struct error *error);
void filter_close();

/* Queues the work that fills slab.filtered and the tallies. */
bool filter_launch(const gpu_slab &slab, filtered_format format, struct error *error);

#endif
