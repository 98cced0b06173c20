/* What is noted of a volume while its planes go by: a sample of its values, and three small pictures. */
#pragma once

#include "client/formats/volume.h"

enum { THUMBNAIL_XY, THUMBNAIL_XZ, THUMBNAIL_YZ, THUMBNAIL_COUNT };

/* Starts zeroed. */
struct digest {
    struct volume volume;
    int64_t plane_samples;
    float *samples;
    struct thumbnail {
        int64_t width, height;
        float *values;
    } thumbnails[THUMBNAIL_COUNT];
};

bool digest_begin(struct digest *digest, const struct volume *volume, struct error *error);
/* Several threads may call it at once. */
void digest_add(struct digest *digest, int64_t plane, const void *pixels);
void digest_free(struct digest *digest);

/* ---- Once it has all the planes */

/* Adds the histogram to a report, and what was clipped, with a warning. */
void digest_describe(const struct digest *digest, json_t *report);
/* What output_range auto stands for. */
struct interval digest_grey_range(struct digest *digest);
/* The stored values that had best be shown as black and white. */
struct interval digest_contrast(struct digest *digest);
