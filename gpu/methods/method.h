/* Forward projection, SIRT and CGLS, on any device that has an algebra. A slab stays on the device from its
 * first step to its last, and the caller may stop between any two. */
#ifndef GPU_METHODS_METHOD_H
#define GPU_METHODS_METHOD_H

#include "gpu/algebra.h"

/* Sums of squares over a slab, after an iteration that is counted from 1. */
struct iteration {
    int64_t number;
    double residual, measured;
};

struct solver {
    struct slab *slab;
    const struct algebra *algebra;
    struct rays rays;
    int slices;
    int64_t voxels, pixels; /* in each slice's part of a volume, and of a sinogram */
    float *sinograms[3], *volumes[4];
    double gradients[MAX_SLAB_SLICES]; /* for CGLS: the last ones' squares */
    struct iteration last;
    bool done;
};

/* The floats that the solver asks a device for, for each slice of a recipe that is not filtered. */
int64_t solver_floats(const struct recipe *recipe);

/* Borrows a prepared slab that has at least one view. A projection is done at once. */
bool solver_begin(struct solver *solver, struct slab *slab, struct error *error);
/* One iteration. The last one also writes the slab's outputs. */
bool solver_step(struct solver *solver, struct error *error);

#endif
