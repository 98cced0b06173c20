/* Results in their output type, and zero outside a mask, which is read where it lies if that is pinned. */
#include "gpu/cuda/stages.cuh"

namespace {

constexpr int THREADS = 256, EACH = 8;

__global__ void convert(const float *values, int64_t count, stack_data masks, int64_t first_mask,
                        int mask_step, int type, quantiser quantiser, void *out) {
    const char *mask =
        masks.pixels ? masks.pixels + (first_mask + mask_step * (int)blockIdx.y) % masks.window_rows * count
                     : nullptr;
    for (int k = 0; k < EACH; k++) {
        const int64_t in_slice = ((int64_t)blockIdx.x * EACH + k) * THREADS + threadIdx.x,
                      i = blockIdx.y * count + in_slice;
        if (in_slice >= count)
            return;
        const float value = mask && !mask[in_slice] ? 0 : values[i];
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

/* One slice at a time, so that the copy is small. */
bool convert_with_copied_masks(const slab &slab, const float *d_values, int type, char *d_out,
                               struct error *error) {
    const int64_t count = recipe_output_pixels(&slab.recipe);
    char *d_mask;
    TRY(cudaMallocAsync(&d_mask, count, gpu.compute));
    stack_data copy = slab.mask;
    copy.pixels = d_mask;
    copy.window_rows = 1;
    for (int64_t i = 0; i < range_count(slab.slices); i++) {
        TRY(cudaMemcpyAsync(d_mask, slab_mask(&slab, slab.slices.first + i), count, cudaMemcpyHostToDevice,
                            gpu.compute));
        convert<<<divide_up(count, THREADS * EACH), THREADS, 0, gpu.compute>>>(
            d_values + i * count, count, copy, 0, 0, type, quantiser_for(&slab.recipe.settings),
            d_out + i * count * pixel_bytes(type));
    }
    TRY(cudaGetLastError());
    TRY(cudaFreeAsync(d_mask, gpu.compute));
    return true;
}

} // namespace

bool convert_launch(const slab &slab, const float *d_values, int type, void *d_out, struct error *error) {
    if (slab.mask.pixels && !is_pinned(slab.mask.pixels))
        return convert_with_copied_masks(slab, d_values, type, (char *)d_out, error);
    const int64_t count = recipe_output_pixels(&slab.recipe);
    const dim3 blocks(divide_up(count, THREADS * EACH), range_count(slab.slices));
    convert<<<blocks, THREADS, 0, gpu.compute>>>(
        d_values, count, slab.mask, slab_mask_place(&slab, slab.slices.first),
        slab.recipe.reverses_slices ? -1 : 1, type, quantiser_for(&slab.recipe.settings), d_out);
    TRY(cudaGetLastError());
    return true;
}
