/* The one rule for the mean of flats or darks, wherever it is taken: in a worker, in a feed, from files or in
 * Python. It is the mean of each pixel's good values, or NaN if there are none. */
#pragma once

#include <math.h>

#include "proto/pixels.h"
#include "proto/settings.h"

#define FLATS_STRETCH 512

/* The sums of a stretch of pixels.  */
struct flat_sums {
    double sum[FLATS_STRETCH];
    float count[FLATS_STRETCH], top[FLATS_STRETCH];
};

/* 0 for none. */
static inline float zinger_ratio_of(const struct settings *settings) {
    return isnan(settings->zingers) ? 0 : (float)(1 + settings->zingers);
}

static inline bool settings_use_flats(const struct settings *settings) {
    return settings->values == VALUES_COUNTS && isnan(settings->white);
}

/* How many means a scan's flats make: two if some were taken before it and some after. */
static inline int flats_series(const struct settings *settings, int64_t flats) {
    return settings->flats_before > 0 && settings->flats_before < flats ? 2 : flats > 0;
}

static inline bool flats_is_good(float value, float no_data) {
    return (fabsf(value) < INFINITY) & (value != no_data);
}

/* Zeroed sums for `count` pixels, or NULL. They are for free(). */
struct flat_sums *flats_new(int64_t count);

void flats_add(struct flat_sums *sums, const void *pixels, int type, int64_t count, float no_data);
/* The brightest value is left out if it is over zinger_ratio times the mean of the others. */
void flats_mean(const struct flat_sums *sums, int64_t count, float zinger_ratio, float *mean);
