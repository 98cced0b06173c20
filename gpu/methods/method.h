/* A method makes a slab's results from a device's stages. Each has a file of its own and a row in method.c.
 * One that iterates may be paused between two iterations. So all that it carries from one to the next must be
 * in its arrays or in its run, and it keeps no pointer to them. */
#pragma once

#include "gpu/channel.h"

/* A method at work on a slab. */
struct run {
    struct slab *slab;
    char *whole; /* if not NULL, all the job's slices go here, and none to the slab's outputs */

    struct range solved; /* the domain's slices that its arrays have */
    struct rays rays;
    int parts;
    int64_t voxels, pixels; /* in each part of a volume, and of the sinograms */
    float *sinograms[3], *volumes[7];

    double kept[MAX_SLAB_SLICES], views_seen, norm; /* for the method, from one iteration to the next */
    int prepared;
    struct iteration last;
    struct interval weights; /* the least and the most that tv took */
    double iterating_s;
    bool iterates; /* whether there are iterations left */
};

struct method {
    int sinograms, volumes;           /* the arrays that it needs */
    int projections, backprojections; /* in an iteration, or in all */
    /* Does all the work, or what comes before the preparations. */
    bool (*begin)(struct run *run, struct error *error);
    /* Further work before the iterations, in this many steps that are each as long as one. */
    int preparations;
    bool (*prepare)(struct run *run, struct error *error);
    /* Improves the first volume, and sets last.residual. May be NULL. */
    bool (*iterate)(struct run *run, struct error *error);
};

const struct method *method_of(const struct recipe *recipe);
/* A method that has arrays needs the device to itself while it runs. */
bool method_has_arrays(const struct recipe *recipe);
/* Of the arrays of any slab with this many slices. */
int64_t method_floats(const struct recipe *recipe, int64_t slices);

/* Borrows a prepared slab that has at least one view, until run_poll says that it is done or a call fails. */
bool run_begin(struct run *run, struct slab *slab, char *whole, struct error *error);
/* Leaves last.number at 0 while it only prepares. */
bool run_iterate(struct run *run, struct error *error);
/* Between two iterations. A paused run is either resumed or dropped. */
bool run_pause(struct run *run, struct error *error);
bool run_resume(struct run *run, struct error *error);
void run_drop(struct run *run);
/* For the oldest run, once it has no iterations left. It does not wait. */
bool run_poll(struct run *run, bool *done, struct error *error);

/* For the methods. Steps through the pieces that the device takes at once, from one that is zeroed. */
bool run_next_piece(const struct run *run, struct piece *piece);
/* Ends the slab at hand after a failure, and returns false. */
bool run_abandon(struct error *error);
