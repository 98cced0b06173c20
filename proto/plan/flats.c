#include "proto/plan/flats.h"

#include <stdlib.h>

struct flat_sums *flats_new(int64_t count) {
    return calloc((size_t)divide_up(count, FLATS_STRETCH), sizeof(struct flat_sums));
}

void flats_add(struct flat_sums *sums, const void *pixels, int type, int64_t count, float no_data) {
    for (int64_t first = 0; first < count; first += FLATS_STRETCH, sums++) {
        const int64_t width = min64(FLATS_STRETCH, count - first);
        float values[FLATS_STRETCH];
        pixels_to_float(values, (const char *)pixels + first * pixel_bytes(type), type, width);
        for (int64_t k = 0; k < width; k++) {
            const bool good = flats_is_good(values[k], no_data);
            const float value = good ? values[k] : 0;
            sums->sum[k] += value;
            sums->count[k] += good ? 1.0F : 0.0F;
            sums->top[k] = value > sums->top[k] ? value : sums->top[k];
        }
    }
}

void flats_mean(const struct flat_sums *sums, int64_t count, float zinger_ratio, float *mean) {
    for (int64_t first = 0; first < count; first += FLATS_STRETCH, sums++, mean += FLATS_STRETCH) {
        const int64_t width = min64(FLATS_STRETCH, count - first);
        for (int64_t k = 0; k < width; k++)
            mean[k] = (float)(sums->sum[k] / sums->count[k]);
        for (int64_t k = 0; zinger_ratio > 0 && k < width; k++) {
            const float others = (float)((sums->sum[k] - sums->top[k]) / (sums->count[k] - 1));
            if (sums->count[k] > 1 && sums->top[k] > zinger_ratio * others)
                mean[k] = others;
        }
    }
}
