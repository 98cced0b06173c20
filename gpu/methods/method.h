/* A method makes a slab's results from a device's stages. Each has a file of its own and a row in method.c.
 * One that iterates may be paused between two iterations. So all that it carries from one to the next must be
 * in its arrays or in its run, and it keeps no pointer to them. */
#pragma once

#include "gpu/channel.h"

/* A method at work on a slab. */
struct run {
    struct slab *slab;
    int slices;
    int64_t voxels, pixels; /* in each slice's part of a volume, and of a sinogram */
    float *sinograms[3], *volumes[4];
    double kept[MAX_SLAB_SLICES]; /* for the method, from one iteration to the next */
    struct iteration last;
    double iterating_s;
    bool iterates; /* whether there are iterations left */
};

struct method {
    int sinograms, volumes;           /* the arrays that it needs */
    int projections, backprojections; /* in an iteration, or in all */
    /* Does all the work, or all that comes before the iterations. */
    bool (*begin)(struct run *run, struct error *error);
    /* Improves the first volume, and sets last.residual. May be NULL. */
    bool (*iterate)(struct run *run, struct error *error);
};

const struct method *method_of(const struct recipe *recipe);
/* Of arrays, for each slice. A method that has any needs the device to itself while it runs. */
int64_t method_floats(const struct recipe *recipe);

/* Borrows a prepared slab that has at least one view, until run_poll says that it is done or a call fails. */
bool run_begin(struct run *run, struct slab *slab, struct error *error);
bool run_iterate(struct run *run, struct error *error);
/* Between two iterations. A paused run is either resumed or dropped. */
bool run_pause(struct run *run, struct error *error);
bool run_resume(struct run *run, struct error *error);
void run_drop(struct run *run);
/* For the oldest run, once it has no iterations left. It does not wait. */
bool run_poll(struct run *run, bool *done, struct error *error);

/* For the methods. Steps through the pieces that the device takes at once, from one that is zeroed. */
bool run_next_piece(const struct run *run, struct piece *piece);
