/* What a device provides for forward projection and the iterative methods, which gpu/methods/method.c builds
 * from it.
 *
 * Arrays are float32 in the device's memory, with a part for each of the slab's slices: volumes are
 * [slice][row][col], and sinograms [slice][view][column]. Each call has finished when it returns, and the
 * device has no other slab in hand. */
#ifndef GPU_ALGEBRA_H
#define GPU_ALGEBRA_H

#include "gpu/joseph.h"
#include "gpu/slab.h"

enum mix_ending { MIX_AS_IT_IS, MIX_NONNEGATIVE, MIX_INVERTED, MIX_WHERE_POSITIVE };

/* out = ending(constant + a_factor * a + b_factor * b * weights), with the factors by slice. Any input may be
 * NULL, or `out` itself. */
struct mix {
    float *out;
    const float *a, *b, *weights;
    int64_t count; /* in each slice */
    int slices;
    enum mix_ending ending;
    float constant, a_factor[MAX_SLAB_SLICES], b_factor[MAX_SLAB_SLICES];
};

EVERYWHERE float mix_value(const struct mix *mix, int slice, int64_t at) {
    const float a = mix->a ? mix->a_factor[slice] * mix->a[at] : 0;
    const float b = mix->b ? mix->b_factor[slice] * mix->b[at] * (mix->weights ? mix->weights[at] : 1) : 0;
    const float value = mix->constant + a + b;
    if (mix->ending == MIX_AS_IT_IS)
        return value;
    /* A ray that only grazes a voxel is not given the weight of its tiny length. */
    return value <= 0                       ? 0
           : mix->ending == MIX_NONNEGATIVE ? value
           : mix->ending == MIX_INVERTED    ? 1 / (value > 1 ? value : 1)
                                            : 1;
}

/* A forward projection's error against float64, on zero-mean noise. */
static inline double projection_tolerance(int precision) {
    return precision == PRECISION_SINGLE ? 2e-4 : 1e-3;
}

struct algebra {
    double projection_cost; /* a forward projection's time, over that of the fastest back-projection */
    int most_slices;

    /* Begins a prepared slab: finds room for this many floats, and fills the first of them with the slab's
     * corrected lines, as sinograms. */
    bool (*begin)(struct slab *slab, int64_t floats, float **arrays, struct error *error);
    bool (*put)(float *to, const float *from_host, int64_t count, struct error *error);
    bool (*project)(const struct slab *slab, const struct rays *rays, const float *volumes, float *sinograms,
                    struct error *error);
    /* Sums the slab's views without weights, with its kernel. Masked voxels are zero. */
    bool (*backproject)(const struct slab *slab, const float *sinograms, float *volumes, struct error *error);
    bool (*mix)(const struct mix *mix, struct error *error);
    /* The sum of a * b in each slice, in the host's memory. */
    bool (*dot)(const float *a, const float *b, int64_t count, int slices, double *sums, struct error *error);
    /* Writes the slab's outputs. */
    bool (*finish)(const struct slab *slab, const float *values, struct error *error);
};

/* NULL if the device has none. */
const struct algebra *device_algebra(void);

#endif
