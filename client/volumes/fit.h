/* Moves one block until it matches another that is binned alike, by least squares. */
#pragma once

#include "client/volumes/part.h"

struct fit {
    double offset[3]; /* of the second part's first voxel, in the first part */
    /* How alike they change along z, up to 1. What does not change along z matches at any height. */
    double match;
    int64_t layers;  /* of cells that they share */
    double error;    /* the offset's standard error, in voxels */
    double focus[3]; /* about where in the first part they agree most on those changes */
};

/* From an offset that is within a cell or so. If there is nothing to go by, that stays, and the match is 0.
 */
bool fit_refine(struct fit *fit, const struct block *first, const struct block *second, struct error *error);
