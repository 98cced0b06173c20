/* Grey pictures in PNG. */
#pragma once

#include "proto/fields.h"

/* This share of the voxels at either end is beyond black or white. */
#define PICTURE_OUTER_SHARE 0.002

struct picture {
    const float *values;
    int64_t width, height;
    struct interval contrast; /* black and white */
    const char *record;       /* in ASCII, or NULL */
};

/* The file's bytes, which the caller frees; or NULL. */
char *picture_encode(const struct picture *picture, size_t *size, struct error *error);
/* The record as a new text, or NULL if there is none. */
char *picture_read_record(const char *path);
