/* What the Fourier method and the Fourier projector share on the GPU. */
#pragma once

#include "gpu/cuda/kernels/gather.cuh"

inline int64_t grid_bytes(int side) {
    return (int64_t)side * grid_columns(side) * sizeof(float2);
}

/* Where cuFFT may work. */
struct fft_room {
    void *memory;
    int64_t bytes;
    cudaStream_t stream;
};

/* FFTs in place. */
bool fourier_transform(float2 *d_lines, int length, int count, bool forward, const fft_room &room,
                       struct error *error);

/* From the band's spokes to its voxels. */
int64_t fourier_scratch_bytes(int side, int64_t slices);
bool fourier_launch(const gpu_slab &band, const gridding &plan, int parts, char *d_scratch,
                    cudaStream_t stream, struct error *error);
