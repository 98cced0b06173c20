/* The corrections are written once, as steps, and compiled by each device: host/correct.c and
 * cuda/correct.cu. A step does one item of a three-dimensional array, and its items are independent.
 *
 * Before it includes these headers, a device defines:
 *   STEP(name, type)  begins a function of (const type *job, int x, int y, int z), and defines
 *                     name(job, nx, ny, nz), which does every item after all earlier steps
 *   LANES             how many neighbouring floats an item takes, where a step works on several
 *   EACH_LANE         a loop of `lane` over them, whose rounds are independent
 *   UNROLL            asks for the next loop to be unrolled, where that keeps an array in registers
 *   VIEW_LANES        how many views go through one of its FFTs; even
 *   SPECTRUM_SKEW     floats to leave between two such transforms
 *   TRANSFORM_BYTES   it may transform up to the next multiple of this
 *   SHORT_SORT        the longest lines that it sorts without the room in `keys`
 * and afterwards the functions that are declared here. */
#pragma once

#include "gpu/steps/sinograms.h"

/* Line (y, z) starts at y * y_stride + z * z_stride of `in`. It goes, in rising order, to
 * (z * lines + y) * pitch of `out`. */
struct sorting {
    const float *in;
    int64_t stride, y_stride, z_stride;
    int length, lines, pitch;
    float *out;
    uint16_t *order; /* like `out`: where each value was. May be NULL */
    uint64_t *keys;  /* room for sort_keys(length) for each line */
};

static bool sort_lines(const struct sorting *sorting, int depth, struct error *error);
/* FFTs in place, of lines that are laid out [position][VIEW_LANES]. */
static bool transform_lines(float *lines, int length, int64_t count, bool forward, struct error *error);
/* The frequency that they leave at a position. */
EVERYWHERE int frequency_at(int position, int length);
EVERYWHERE void add_to_count(unsigned *count, unsigned more);
/* For values that are not NaN. */
EVERYWHERE float lesser(float a, float b);
EVERYWHERE float greater(float a, float b);

EVERYWHERE int clamp_index(int index, int count) {
    return index < 0 ? 0 : index < count ? index : count - 1;
}

/* Continues an array as c b a | a b c | c b a. */
EVERYWHERE int reflect_index(int index, int count) {
    while (index < 0 || index >= count)
        index = index < 0 ? -1 - index : 2 * count - 1 - index;
    return index;
}

static inline int power_of_two_from(int least) {
    int power = 64;
    while (power < least)
        power *= 2;
    return power;
}

static inline int64_t sort_keys(int length) {
    return length <= SHORT_SORT ? 0 : power_of_two_from(length);
}

/* Orders as the values do. Equal values are scattered by the golden ratio: in the order of their places, a
 * stuck pixel would become a ramp along the views, which is a ring again. */
EVERYWHERE uint64_t sort_key(float value, int place) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000U) << 32 | ((uint32_t)place * 40503U) << 16 |
           (uint32_t)place;
}

EVERYWHERE void store_sorted(const struct sorting *sorting, int y, int z, int rank, uint64_t key) {
    const int64_t at = ((int64_t)z * sorting->lines + y) * sorting->pitch + rank;
    const uint32_t high = (uint32_t)(key >> 32), bits = high >> 31 ? high & 0x7fffffffU : ~high;
    float value;
    memcpy(&value, &bits, sizeof value);
    sorting->out[at] = value;
    if (sorting->order)
        sorting->order[at] = (uint16_t)key;
}

/* Cuts the scratch memory into arrays. With no base, it only counts. */
struct arena {
    char *base;
    int64_t used;
};

static inline void *arena_take(struct arena *arena, int64_t bytes) {
    char *start = arena->base ? arena->base + arena->used : NULL;
    arena->used += round_up(bytes, 256);
    return start;
}

static inline float *arena_floats(struct arena *arena, int64_t count) {
    return (float *)arena_take(arena, 4 * count);
}
