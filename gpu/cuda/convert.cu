#include "gpu/cuda/convert.cuh"

namespace {

constexpr int THREADS = 256, EACH = 8;

__global__ void convert(const float *voxels, int64_t count, int type, quantiser quantiser, void *out) {
    for (int k = 0; k < EACH; k++) {
        const int64_t i = ((int64_t)blockIdx.x * EACH + k) * THREADS + threadIdx.x;
        if (i >= count)
            return;
        if (type == PIXEL_UINT8)
            ((uint8_t *)out)[i] = (uint8_t)quantise(quantiser, voxels[i]);
        else if (type == PIXEL_UINT16)
            ((uint16_t *)out)[i] = (uint16_t)quantise(quantiser, voxels[i]);
        else
            ((__half *)out)[i] = __float2half_rn(clamp_to_half(voxels[i]));
    }
}

} // namespace

bool convert_launch(const float *d_voxels, int64_t count, const settings &settings, void *d_out,
                    cudaStream_t stream, struct error *error) {
    convert<<<divide_up(count, THREADS * EACH), THREADS, 0, stream>>>(d_voxels, count, settings.output_type,
                                                                      quantiser_for(&settings), d_out);
    TRY(cudaGetLastError());
    return true;
}
