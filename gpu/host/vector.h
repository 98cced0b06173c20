/* The vectors that the *_body.h files compute with. The including file defines LANES, and afterwards the two
 * permutations and the gather. */
#pragma once

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int ints __attribute__((vector_size(4 * LANES)));
typedef uint64_t longs __attribute__((vector_size(8 * LANES)));
typedef float loose_floats __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE floats permute(floats values, ints indices);
/* Indices from LANES on pick from `high`. */
INLINE floats permute_pair(floats low, floats high, ints indices);

INLINE floats gather_floats(const float *values, ints indices);

INLINE floats load(const float *at) {
    return *(const loose_floats *)at;
}

INLINE floats lane_numbers(void) {
    floats numbers;
    for (int lane = 0; lane < LANES; lane++)
        numbers[lane] = (float)lane;
    return numbers;
}

/* `yes` where the comparison's result is true, else `no`. */
INLINE floats choose(ints comparison, floats yes, floats no) {
    return (floats)((comparison & (ints)yes) | (~comparison & (ints)no));
}

INLINE floats keep_within(floats values, float least, float most) {
    const floats low = least - (floats){0}, high = most - (floats){0};
    return choose(values < low, low, choose(values > high, high, values));
}

/* Linear interpolation in two vectors' values, at positions from 0 to under 2 LANES - 1. */
INLINE floats interpolate(floats low, floats high, floats positions) {
    const ints whole = __builtin_convertvector(positions, ints);
    const floats left = permute_pair(low, high, whole), right = permute_pair(low, high, whole + 1);
    return left + (positions - __builtin_convertvector(whole, floats)) * (right - left);
}
