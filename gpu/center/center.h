/* Finds the rotation axis. It runs on the host's cores, in whichever worker is asked. */
#ifndef GPU_CENTER_CENTER_H
#define GPU_CENTER_CENTER_H

#include "gpu/slab.h"

/* How many rows are looked at when center_rows is auto. */
#define CENTER_ROWS 8

struct center {
    double column;
    double confidence; /* from 0 to 1 */
};

/* Below this confidence a job warns that the centre is doubtful. */
#define CENTER_DOUBTFUL 0.5

/* Looks at all the rows of a prepared slab. Of its recipe, only what recipe_begin sets is known. */
bool center_find(const struct slab *slab, struct center *center, struct error *error);

#endif
