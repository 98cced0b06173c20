/* A picture or a small volume in memory. It is filled slice by slice, and binned on the way. */
#pragma once

#include "proto/basics.h"
#include "proto/error.h"

/* Starts zeroed. */
struct image {
    int64_t shape[3];      /* slices, rows and columns */
    int64_t full_shape[3]; /* before binning */
    int64_t step;          /* each voxel is the mean of this many, each way */
    float *values;
};

/* No side will be longer than `longest`. */
bool image_begin(struct image *image, const int64_t full_shape[3], int64_t longest, struct error *error);
/* Call it once for each of the full shape's slices, on one thread at a time. */
void image_add(struct image *image, int64_t slice, const float *values);
void image_free(struct image *image);
