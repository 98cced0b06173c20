/* The stages that a device offers, from which gpu/methods builds every method. A slab goes from `begin` to
 * its last `output`, or to a `pause`, before the next one begins. Each stage may only queue its work, unless
 * it gives the host a result.
 *
 * Arrays are float32 in the device's memory: volumes are [slice][row][col], and sinograms
 * [slice][view][column]. A *part* of one is what can be solved for alone: a slice, or all where rays cross
 * slices. */
#pragma once

#include "gpu/passes.h"
#include "gpu/rays.h"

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

/* How much of a device's memory a slab's arrays may take: what leaves room for two more like it, what leaves
 * room for small jobs, or all. In the last case other slabs wait for its arrays to be moved away. */
enum array_room { ROOM_SHARED, ROOM_OWN, ROOM_ALL };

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
    /* Masks and converts these slices' results, and delivers them to the slab's outputs. Results from
     * arrays have arrived when it returns. */
    bool (*output)(struct slab *slab, struct range slices, const float *results, struct error *error);

    /* A device whose stages have finished when they return leaves out these four. */
    /* A slab's pixels and outputs travel fastest from and to pinned memory. */
    bool (*pin)(void *base, int64_t bytes, struct error *error);
    void (*unpin)(void *base);
    /* Whether the oldest slab without arrays that has had its last output is delivered. It does not wait. */
    bool (*poll)(struct slab *slab, bool *done, struct error *error);
    /* Ends the slab at hand after a failure, which it may find to be the device's.  */
    void (*abandon)(struct error *error);

    /* Maps a client's memory on this GPU. Only a CUDA device has these two. */
    bool (*import)(int fd, int64_t bytes, char **base, struct error *error);
    void (*release)(char *base, int64_t bytes);

    /* A device that has no arrays leaves out the rest. */
    int most_array_slices; /* in a slab that needs no halo */
    /* Of Joseph's projector in slices and in space, over that of the fastest back-projection. */
    double projection_cost, walk_cost;
    /* In bytes, beside what the stages need for a slab of that many slices. */
    int64_t (*array_room)(const struct recipe *recipe, int kernel, int64_t slices, enum array_room room);
    /* Keeps the arrays of the slab at hand, and nothing else of it, while other slabs have the device. */
    bool (*pause)(struct slab *slab, struct error *error);
    /* Makes a paused slab the one at hand, once all others are paused or delivered. Its arrays may have
     * moved. */
    bool (*resume)(struct slab *slab, float **arrays, struct error *error);
    /* Ends a paused slab. */
    void (*forget)(struct slab *slab);
    /* The corrected lines of all the sinograms that the slab is made from. */
    bool (*correct)(struct slab *slab, float *sinograms, struct error *error);
    /* As `filter`, but takes the piece's sinograms as they are. */
    bool (*load)(struct slab *slab, const struct piece *piece, const float *sinograms, struct error *error);
    bool (*project)(const struct rays *rays, const float *volumes, float *projections, struct error *error);
    bool (*transpose)(const struct rays *rays, const float *projections, float *volumes, struct error *error);
    bool (*convolve)(const struct convolving *job, struct error *error);
    bool (*cut_out)(const struct cutout *job, struct error *error);
    bool (*vary)(const struct variation *job, struct error *error);
    bool (*mix)(const struct mix *mix, struct error *error);
    /* The sum of a * b in each part, in the host's memory. */
    bool (*dot)(const float *a, const float *b, int64_t count, int parts, double *sums, struct error *error);
    bool (*is_finite)(const float *values, struct runs runs, bool *is_finite, struct error *error);
    /* Between the host's memory and the device's, either way. The runs are in bytes, and `to_step` apart. */
    bool (*copy)(void *to, int64_t to_step, const void *from, struct runs runs, struct error *error);
};

extern const struct stages device_stages;
