#include "client/formats/digest.h"

#include <math.h>
#include <stdlib.h>

#include "client/formats/picture.h"
#include "client/formats/record.h"
#include "proto/plan/sample.h"
#include "proto/warnings.h"

#define THUMBNAIL_SIZE 192
#define HISTOGRAM_BINS 256
/* Five times what output_range auto may cut off at each end. */
#define NOTABLE_SHARE 5e-4

static int64_t count_samples(const struct digest *digest) {
    return volume_planes(&digest->volume) * digest->plane_samples;
}

bool digest_begin(struct digest *digest, const struct volume *volume, struct error *error) {
    digest->volume = *volume;
    digest->plane_samples = sample_count(volume_planes(volume), volume->width * volume->height);
    bool ok = (digest->samples = calloc((size_t)count_samples(digest), sizeof(float)));
    const int64_t sizes[THUMBNAIL_COUNT][2] = {
        {volume->width, volume->height}, {volume->width, volume->slices}, {volume->height, volume->slices}};
    for (int i = 0; i < THUMBNAIL_COUNT; i++) {
        struct thumbnail *thumbnail = &digest->thumbnails[i];
        const int64_t longest = max64(THUMBNAIL_SIZE, max64(sizes[i][0], sizes[i][1]));
        thumbnail->width = divide_up(sizes[i][0] * THUMBNAIL_SIZE, longest);
        thumbnail->height = divide_up(sizes[i][1] * THUMBNAIL_SIZE, longest);
        ok &= (thumbnail->values = calloc((size_t)(thumbnail->width * thumbnail->height), sizeof(float))) !=
              NULL;
    }
    return ok || fail(error, STATUS_NO_MEMORY, "out of memory");
}

/* Fills a thumbnail's row with means along one line of `count` voxels, which lie `step` apart from `first`.
 */
static void shrink_line(const struct thumbnail *thumbnail, int64_t row, const char *pixels, int type,
                        int64_t first, int64_t step, int64_t count) {
    for (int64_t col = 0; col < thumbnail->width; col++) {
        const struct range own = {col * count / thumbnail->width, (col + 1) * count / thumbnail->width};
        float sum = 0, value;
        for (int64_t i = own.first; i < own.end; i++) {
            pixels_to_float(&value, pixels + (first + i * step) * pixel_bytes(type), type, 1);
            sum += value;
        }
        thumbnail->values[row * thumbnail->width + col] = sum / (float)range_count(own);
    }
}

static int64_t line_for(const struct thumbnail *thumbnail, int64_t row, int64_t lines) {
    return (2 * row + 1) * lines / (2 * thumbnail->height);
}

void digest_add(struct digest *digest, int64_t plane, const void *pixels) {
    const struct volume *volume = &digest->volume;
    const int64_t width = volume->width, height = volume->height,
                  slice = plane - volume->times / 2 * volume->slices;
    const struct thumbnail *xy = &digest->thumbnails[THUMBNAIL_XY], *xz = &digest->thumbnails[THUMBNAIL_XZ],
                           *yz = &digest->thumbnails[THUMBNAIL_YZ];
    sample_take(digest->samples + plane * digest->plane_samples, digest->plane_samples, plane, pixels,
                volume->pixel_type, width * height);
    for (int64_t row = 0; plane == volume_middle(volume) && row < xy->height; row++)
        shrink_line(xy, row, pixels, volume->pixel_type, line_for(xy, row, height) * width, 1, width);
    for (int64_t row = 0; row < xz->height; row++)
        if (line_for(xz, row, volume->slices) == slice)
            shrink_line(xz, row, pixels, volume->pixel_type, height / 2 * width, 1, width);
    for (int64_t row = 0; row < yz->height; row++)
        if (line_for(yz, row, volume->slices) == slice)
            shrink_line(yz, row, pixels, volume->pixel_type, width / 2, width, height);
}

void digest_free(struct digest *digest) {
    free(digest->samples);
    for (int i = 0; i < THUMBNAIL_COUNT; i++)
        free(digest->thumbnails[i].values);
}

/* Its ends are the values that integers stand for. */
static json_t *describe_histogram(const struct digest *digest, struct interval range) {
    const int64_t count = count_samples(digest);
    const double largest = pixel_largest(digest->volume.pixel_type);
    float low = largest > 0 ? 0 : INFINITY, high = largest > 0 ? (float)largest : -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        const float value = digest->samples[i];
        low = value < low && isfinite(value) ? value : low;
        high = value > high && isfinite(value) ? value : high;
    }
    int64_t bins[HISTOGRAM_BINS] = {0};
    const double scale = high > low ? HISTOGRAM_BINS / ((double)high - low) : 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(digest->samples[i]))
            bins[min64(HISTOGRAM_BINS - 1, (int64_t)(((double)digest->samples[i] - low) * scale))]++;
    json_t *counts = json_array();
    for (int i = 0; i < HISTOGRAM_BINS; i++)
        json_array_append_new(counts, json_integer(bins[i]));
    range = largest > 0 && !isnan(range.low) ? range
            : high >= low                    ? (struct interval){low, high}
                                             : (struct interval){0};
    return json_pack("{sf sf so}", "low", range.low, "high", range.high, "counts", counts);
}

void digest_describe(const struct digest *digest, json_t *report) {
    const struct interval range = record_range(report);
    const int64_t count = count_samples(digest);
    const double largest = pixel_largest(digest->volume.pixel_type);
    int64_t at_ends[2] = {0};
    for (int64_t i = 0; largest > 0 && i < count; i++) {
        at_ends[0] += digest->samples[i] == 0;
        at_ends[1] += digest->samples[i] == largest;
    }
    const double below = (double)at_ends[0] / (double)count, above = (double)at_ends[1] / (double)count;
    json_object_set_new(report, "histogram", describe_histogram(digest, range));
    json_object_set_new(report, "clipped_share", json_real(below + above));
    /* A range from zero is meant to cut off the air's noise, and has the mask at its end too. */
    if (below > NOTABLE_SHARE && range.low != 0)
        warnings_add(report, WARNING_CLIPPED, 100 * below, "low");
    if (above > NOTABLE_SHARE)
        warnings_add(report, WARNING_CLIPPED, 100 * above, "high");
}

struct interval digest_grey_range(struct digest *digest) {
    return sample_grey_range(digest->samples, count_samples(digest));
}

struct interval digest_contrast(struct digest *digest) {
    return sample_percentiles(digest->samples, count_samples(digest), PICTURE_OUTER_SHARE);
}
