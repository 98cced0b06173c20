/* Some of a volume's voxels, from every slice, which stand for all in histograms and percentiles. The same
 * volume always gives the same ones. */
#pragma once

#include "proto/fields.h"

/* How many are taken from each of the slices: about a million in all. */
int64_t sample_count(int64_t slices, int64_t slice_voxels);
/* `index` counts from the volume's first slice. */
void sample_take(float *out, int64_t count, int64_t index, const void *pixels, int type,
                 int64_t slice_voxels);

/* The value that would be at `rank` if they were sorted. They are reordered, and none may be NaN. */
float sample_select(float *values, int64_t count, int64_t rank);
/* Those that are not finite are passed over. The values are reordered. */
struct interval sample_percentiles(float *values, int64_t count, double outer_share);
/* What output_range auto stands for. */
struct interval sample_grey_range(float *values, int64_t count);
