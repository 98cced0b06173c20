#include "client/recon/image.h"

#include <stdlib.h>
#include <string.h>

bool image_begin(struct image *image, const int64_t full_shape[3], int64_t longest, struct error *error) {
    image_free(image);
    image->step = divide_up(max64(full_shape[0], max64(full_shape[1], full_shape[2])), longest);
    size_t count = 1;
    for (int i = 0; i < 3; i++) {
        image->full_shape[i] = full_shape[i];
        image->shape[i] = divide_up(full_shape[i], image->step);
        count *= (size_t)image->shape[i];
    }
    image->values = image->step == 1 ? malloc(count * sizeof(float)) : calloc(count, sizeof(float));
    return image->values || fail(error, STATUS_NO_MEMORY, "out of memory");
}

/* The last bin of a side may be short. */
static int64_t bin_length(const struct image *image, int side, int64_t bin) {
    return min64(image->step, image->full_shape[side] - bin * image->step);
}

void image_add(struct image *image, int64_t slice, const float *values) {
    const int64_t step = image->step, height = image->full_shape[1], width = image->full_shape[2];
    float *plane = image->values + slice / step * image->shape[1] * image->shape[2];
    if (step == 1) {
        memcpy(plane, values, (size_t)(height * width) * sizeof *values);
        return;
    }
    for (int64_t row = 0; row < height; row++) {
        const int64_t lines = bin_length(image, 0, slice / step) * bin_length(image, 1, row / step);
        for (int64_t bin = 0; bin < image->shape[2]; bin++) {
            const int64_t length = bin_length(image, 2, bin);
            float sum = 0;
            for (int64_t i = 0; i < length; i++)
                sum += values[row * width + bin * step + i];
            plane[row / step * image->shape[2] + bin] += sum / (float)(lines * length);
        }
    }
}

void image_free(struct image *image) {
    free(image->values);
    *image = (struct image){0};
}
