/* Results in their output type, and zero outside a mask, which is read where it lies in the pinned pool. */
#include "gpu/cuda/stages.cuh"

namespace {

constexpr int THREADS = 256, EACH = 8;

__global__ void convert(const float *values, int64_t count, stack_data masks, int64_t first_mask, int type,
                        quantiser quantiser, void *out) {
    const char *mask =
        masks.pixels ? masks.pixels + (first_mask + blockIdx.y) % masks.window_rows * count : nullptr;
    for (int k = 0; k < EACH; k++) {
        const int64_t in_slice = ((int64_t)blockIdx.x * EACH + k) * THREADS + threadIdx.x,
                      i = blockIdx.y * count + in_slice;
        if (in_slice >= count)
            return;
        const float value = mask && !mask[in_slice] ? 0 : values ? values[i] : 1;
        if (type == PIXEL_FLOAT32)
            ((float *)out)[i] = value;
        else if (type == PIXEL_UINT8)
            ((uint8_t *)out)[i] = (uint8_t)quantise(quantiser, value);
        else if (type == PIXEL_UINT16)
            ((uint16_t *)out)[i] = (uint16_t)quantise(quantiser, value);
        else
            ((__half *)out)[i] = __float2half_rn(clamp_to_half(value));
    }
}

} // namespace

bool convert_launch(const slab &slab, const float *d_values, int type, void *d_out, struct error *error) {
    const int64_t count = recipe_output_pixels(&slab.recipe);
    const dim3 blocks(divide_up(count, THREADS * EACH), range_count(slab.slices));
    convert<<<blocks, THREADS, 0, gpu.compute>>>(d_values, count, slab.mask,
                                                 slab.slices.first - slab.recipe.slices.first, type,
                                                 quantiser_for(&slab.recipe.settings), d_out);
    TRY(cudaGetLastError());
    return true;
}
