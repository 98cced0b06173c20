#include "client/web/print.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/fields.h"

#define LANES 16

/* In lanes, which the compiler can do at once. */
static struct interval find_range(const float *values, size_t count) {
    float lows[LANES], highs[LANES];
    for (int lane = 0; lane < LANES; lane++)
        highs[lane] = -(lows[lane] = FLT_MAX);
    for (size_t first = 0; first < count; first += LANES) {
        float part[LANES];
        const float *run = values + first;
        if (count - first < LANES) {
            for (size_t lane = 0; lane < LANES; lane++)
                part[lane] = run[lane % (count - first)];
            run = part;
        }
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++) {
            const float value = run[lane] + (run[lane] - run[lane]); /* NaN if it is infinite */
            lows[lane] = value < lows[lane] ? value : lows[lane];
            highs[lane] = value > highs[lane] ? value : highs[lane];
        }
    }
    struct interval range = {FLT_MAX, -FLT_MAX};
    for (int lane = 0; lane < LANES; lane++)
        range = (struct interval){fmin(range.low, lows[lane]), fmax(range.high, highs[lane])};
    return range.low <= range.high ? range : (struct interval){0, 0};
}

static void quantise(uint16_t *restrict levels, const float *restrict values, size_t count,
                     struct interval range) {
    const float low = (float)range.low,
                gain = range.high > range.low ? (float)(UINT16_MAX / (range.high - range.low)) : 0;
    for (size_t i = 0; i < count; i++) {
        const float level = (values[i] - low) * gain + 0.5F;
        levels[i] = (uint16_t)(int32_t)(level < UINT16_MAX + 1 && level > 0 ? level : 0);
    }
}

struct print *print_make(json_t *header, const float *values, size_t count) {
    const struct interval range = find_range(values, count);
    json_object_set_new(header, "low", json_real(range.low));
    json_object_set_new(header, "high", json_real(range.high));
    const size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    const size_t line = (size_t)round_up((int64_t)length + 1, sizeof(uint16_t));
    struct print *print = length ? malloc(sizeof *print + line + count * sizeof(uint16_t)) : NULL;
    if (print) {
        atomic_init(&print->holders, 1);
        print->size = line + count * sizeof(uint16_t);
        memset(print->bytes, ' ', line);
        json_dumpb(header, print->bytes, length, JSON_COMPACT);
        print->bytes[line - 1] = '\n';
        quantise((uint16_t *)(print->bytes + line), values, count, range);
    }
    json_decref(header);
    return print;
}

void print_release(struct print *print) {
    if (print && --print->holders == 0)
        free(print);
}
