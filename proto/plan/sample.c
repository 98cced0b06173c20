#include "proto/plan/sample.h"

#include <math.h>

#include "proto/pixels.h"

#define SAMPLE_VOXELS (INT64_C(1) << 20)
/* A few zingers' streaks must not take the grey levels, and a small dense grain must keep its own. */
#define OUTER_SHARE 1e-4
#define MARGIN 0.05

int64_t sample_count(int64_t slices, int64_t slice_voxels) {
    return clamp64(SAMPLE_VOXELS / slices, 1, slice_voxels);
}

/* One voxel of each of `count` equal stretches. Fixed places would fall on a few columns. */
void sample_take(float *out, int64_t count, int64_t index, const void *pixels, int type,
                 int64_t slice_voxels) {
    uint64_t state = (uint64_t)index * 0x9e3779b97f4a7c15U;
    for (int64_t i = 0; i < count; i++) {
        const int64_t first = i * slice_voxels / count, end = (i + 1) * slice_voxels / count;
        state = state * 6364136223846793005U + 1442695040888963407U;
        const int64_t at = first + (int64_t)((state >> 32) * (uint64_t)(end - first) >> 32);
        pixels_to_float(out + i, (const char *)pixels + at * pixel_bytes(type), type, 1);
    }
}

/* Hoare's selection: sorting would take ten times as long. */
float sample_select(float *values, int64_t count, int64_t rank) {
    for (int64_t low = 0, high = count - 1; low < high;) {
        const float pivot = values[rank];
        int64_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                const float kept = values[left];
                values[left++] = values[right];
                values[right--] = kept;
            }
        }
        low = rank > right ? left : low;
        high = rank < left ? right : high;
    }
    return values[rank];
}

struct interval sample_percentiles(float *values, int64_t count, double outer_share) {
    int64_t finite = 0;
    for (int64_t i = 0; i < count; i++) {
        const float value = values[i];
        values[i] = values[finite];
        values[finite] = value;
        finite += isfinite(value) != 0;
    }
    if (finite == 0)
        return (struct interval){0, 0};
    const int64_t outer = (int64_t)(outer_share * (double)finite);
    const double low = sample_select(values, finite, outer);
    return (struct interval){low, sample_select(values, finite, finite - 1 - outer)};
}

struct interval sample_grey_range(float *values, int64_t count) {
    const struct interval found = sample_percentiles(values, count, OUTER_SHARE);
    const double span = found.high > found.low ? found.high - found.low
                        : found.low != 0       ? fabs(found.low)
                                               : 1;
    /* To three digits of the span, so that people can read and type it. */
    const double scale = pow(10, 2 - floor(log10(span)));
    return (struct interval){floor((found.low - MARGIN * span) * scale) / scale,
                             ceil((found.high + MARGIN * span) * scale) / scale};
}
