/* Vectors in space. */
#pragma once

#include <math.h>

struct vector {
    double x, y, z;
};

static inline struct vector times(struct vector a, double factor) {
    return (struct vector){factor * a.x, factor * a.y, factor * a.z};
}

static inline struct vector plus(struct vector a, double factor, struct vector b) {
    return (struct vector){a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z};
}

static inline double dot(struct vector a, struct vector b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline struct vector cross(struct vector a, struct vector b) {
    return (struct vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static inline double length(struct vector a) {
    return sqrt(dot(a, a));
}

static inline struct vector unit(struct vector a) {
    return times(a, 1 / length(a));
}

static inline struct vector vector_at(const double *numbers) {
    return (struct vector){numbers[0], numbers[1], numbers[2]};
}
