/* The stages that a device offers, from which gpu/methods builds every method. A slab goes from `begin` to
 * its last `output`, or to a `pause`, before the next one begins. Each stage may only queue its work, unless
 * it gives the host a result.
 *
 * Arrays are float32 in the device's memory, with a part for each slice: volumes are [slice][row][col], and
 * sinograms [slice][view][column]. */
#pragma once

#include "gpu/slab.h"

/* How much of a slab a device takes at once. */
struct cut {
    int64_t slices, sinograms;
};

/* Some of a slab's slices, the sinograms that they are made from, and the band of those that is at hand. A
 * band begins with the last sinogram of the one before. */
struct piece {
    struct range slices, sinograms, band;
    int moment; /* a steep helix takes each band twice */
};

/* Whether its slices have had an earlier piece. */
static inline bool piece_adds(const struct piece *piece) {
    return piece->band.first > piece->sinograms.first || piece->moment > 0;
}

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

struct stages {
    /* Borrows a prepared slab that has at least one view, and finds room for this many floats of arrays. */
    bool (*begin)(struct slab *slab, int64_t floats, float **arrays, struct error *error);
    /* Of the slab's last `slices`. */
    struct cut (*cut)(const struct slab *slab, int64_t slices);
    /* Corrects, weighs and filters a band. The device keeps it, in the form that the slab's kernel reads. */
    bool (*filter)(struct slab *slab, const struct piece *piece, struct error *error);
    /* Sums that band's views, times `scale`, into the piece's volumes: the device's own if they are NULL. A
     * later band adds to them. */
    bool (*backproject)(struct slab *slab, const struct piece *piece, double scale, float *volumes,
                        struct error *error);
    /* Masks and converts these slices' results, and delivers them to the slab's outputs. */
    bool (*output)(struct slab *slab, struct range slices, const float *results, struct error *error);

    /* A device whose stages have finished when they return leaves out these four. */
    /* A slab's pixels and outputs travel fastest from and to pinned memory. */
    bool (*pin)(void *base, int64_t bytes, struct error *error);
    void (*unpin)(void *base);
    /* Whether the oldest slab that has had its last output is delivered. It does not wait. */
    bool (*poll)(struct slab *slab, bool *done, struct error *error);
    /* Ends the slab at hand after a failure, which it may find to be the device's.  */
    void (*abandon)(struct error *error);

    /* A device that has no arrays leaves out the rest. */
    int most_array_slices;
    double projection_cost; /* a forward projection's time, over that of the fastest back-projection */
    /* Keeps the arrays of the slab at hand, and nothing else of it, while other slabs have the device. */
    bool (*pause)(struct slab *slab, struct error *error);
    /* Makes a paused slab the one at hand, once all others are paused or delivered. Its arrays may have
     * moved. */
    bool (*resume)(struct slab *slab, float **arrays, struct error *error);
    /* Ends a paused slab. */
    void (*forget)(struct slab *slab);
    /* The slab's corrected lines. */
    bool (*correct)(struct slab *slab, float *sinograms, struct error *error);
    /* As `filter`, but takes the piece's sinograms as they are. */
    bool (*load)(struct slab *slab, const struct piece *piece, const float *sinograms, struct error *error);
    bool (*project)(const struct slab *slab, const float *volumes, float *sinograms, struct error *error);
    /* One inside the slab's mask, and zero outside. */
    bool (*mask)(const struct slab *slab, float *volumes, struct error *error);
    bool (*mix)(const struct mix *mix, struct error *error);
    /* The sum of a * b in each slice, in the host's memory. */
    bool (*dot)(const float *a, const float *b, int64_t count, int slices, double *sums, struct error *error);
};

extern const struct stages device_stages;
