/* A cut is a part of a volume that is quick to make and to look at: a plane, or all of it in coarse voxels.
 */
#pragma once

#include "proto/settings.h"

enum { CUT_XY, CUT_XZ, CUT_YZ, CUT_VOLUME };
#define CUT_VOLUME_SIDE 256

struct cut {
    int kind;
    /* For xy, one of the extent's levels. For xz a row of the whole slice, and for yz a column. -1 is the
     * middle. */
    int64_t position;
    int64_t time; /* of a series */
};

/* What there is to cut. */
struct extent {
    struct settings settings;
    int64_t frames, columns; /* of the scan */
    bool slices_are_rows;
    struct range levels; /* detector rows if slices are rows, and otherwise slices */
};

/* Changes `values`, the settings of the whole volume, to those of the cut's job. Settles the cut's position,
 * and brings it within the volume. */
bool cut_apply(struct cut *cut, const struct extent *extent, json_t *values, struct error *error);
