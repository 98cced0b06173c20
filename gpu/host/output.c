#include "gpu/host/output.h"

#include "gpu/host/scratch.h"

static struct scratch unconverted;

void host_output_free(void) {
    scratch_free(&unconverted);
}

bool host_own_volumes(const struct slab *slab, struct range slices, float **volumes, struct error *error) {
    const int64_t voxels = recipe_slice_voxels(&slab->recipe);
    const bool converts = recipe_converts(&slab->recipe);
    if (converts && !scratch_reserve(&unconverted, 4 * voxels * range_count(slices), error))
        return false;
    for (int64_t i = 0; i < range_count(slices); i++)
        volumes[i] = converts ? (float *)unconverted.memory + i * voxels
                              : slab->out[slices.first - slab->slices.first + i];
    return true;
}

static void convert(const struct recipe *recipe, const float *values, const uint8_t *mask, void *out) {
    const int64_t count = recipe_output_pixels(recipe);
    const int type = recipe->settings.output_type;
    const struct quantiser quantiser = quantiser_for(&recipe->settings);
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++) {
        const float value = !mask || mask[i] ? values[i] : 0;
        if (type == PIXEL_FLOAT32)
            ((float *)out)[i] = value;
        else if (type == PIXEL_UINT8)
            ((uint8_t *)out)[i] = (uint8_t)quantise(quantiser, value);
        else
            ((uint16_t *)out)[i] =
                type == PIXEL_UINT16 ? (uint16_t)quantise(quantiser, value) : float_to_half(value);
    }
}

bool host_output(struct slab *slab, struct range slices, const float *results, struct error *error) {
    const double start = now_s();
    float *own[MAX_SLAB_SLICES];
    if (!results && !host_own_volumes(slab, slices, own, error))
        return false;
    for (int64_t i = 0; i < range_count(slices); i++) {
        const float *values = results ? results + i * recipe_output_pixels(&slab->recipe) : own[i];
        void *out = slab->out[slices.first - slab->slices.first + i];
        if (values != out || slab->mask.pixels)
            convert(&slab->recipe, values, slab_mask(slab, slices.first + i), out);
    }
    slab->chain_s += now_s() - start;
    return true;
}
