/* Small things that every part uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* From first up to, and without, end. */
struct range {
    int64_t first, end;
};

static inline int64_t range_count(struct range range) {
    return range.end - range.first;
}

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t clamp64(int64_t value, int64_t low, int64_t high) {
    return max64(low, min64(value, high));
}

static inline bool range_holds(struct range outer, struct range inner) {
    return outer.first <= inner.first && inner.end <= outer.end;
}

/* The smallest range that holds both. */
static inline struct range range_span(struct range a, struct range b) {
    const struct range both = {min64(a.first, b.first), max64(a.end, b.end)};
    return range_count(a) <= 0 ? b : range_count(b) <= 0 ? a : both;
}

static inline int64_t divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t value, int64_t step) {
    return divide_up(value, step) * step;
}

static inline bool bit_is_set(const uint64_t *bits, int64_t index) {
    return bits[index / 64] >> index % 64 & 1;
}

static inline void bit_set(uint64_t *bits, int64_t index) {
    bits[index / 64] |= UINT64_C(1) << index % 64;
}

/* Seconds on a clock that never jumps. */
static inline double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
