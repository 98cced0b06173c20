/* A picture of the volume's middle slice, for a quick look. */
#include <png.h>
#include <stdlib.h>

#include "client/formats/file_io.h"
#include "client/formats/sink.h"
#include "proto/pixels.h"

/* This share of the voxels at either end is beyond black or white. */
#define CLIPPED_SHARE 0.002

static int compare(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* By way of memory, since libpng does not say why a write failed. */
static bool write_png(png_image *image, const uint8_t *greys, const char *path, struct error *error) {
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(*image);
    void *bytes = malloc(size);
    const bool ok = (bytes || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
                    (png_image_write_to_memory(image, bytes, &size, 0, greys, 0, NULL) ||
                     fail(error, STATUS_SYSTEM, "%s", image->message)) &&
                    (write_file(path, bytes, (int64_t)size) || fail(error, STATUS_SYSTEM, "%m"));
    free(bytes);
    return ok;
}

static bool write_picture(struct sink *sink, int64_t slice, const void *pixels, struct error *error) {
    const struct volume *volume = &sink->volume;
    if (slice != volume->first_slice + volume->slices / 2)
        return true;
    const int64_t count = volume->width * volume->height, clipped = (int64_t)(CLIPPED_SHARE * (double)count);
    float *values = malloc((size_t)count * sizeof *values);
    if (!values)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    pixels_to_float(values, pixels, volume->pixel_type, count);
    qsort(values, (size_t)count, sizeof *values, compare);
    const float black = values[clipped], span = values[count - 1 - clipped] - black;

    pixels_to_float(values, pixels, volume->pixel_type, count);
    uint8_t *greys = (uint8_t *)values; /* each is written behind the value that it comes from */
    for (int64_t i = 0; i < count; i++) {
        const float grey = span > 0 ? (values[i] - black) / span : 0;
        greys[i] = (uint8_t)(grey <= 0 ? 0 : grey >= 1 ? 255 : 255 * grey + 0.5F);
    }
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)volume->width,
                       .height = (png_uint_32)volume->height,
                       .format = PNG_FORMAT_GRAY};
    const bool ok = write_png(&image, greys, sink->draft.path, error);
    free(values);
    return ok;
}

const struct sink_format png_format = {NULL, NULL, write_picture, NULL};
