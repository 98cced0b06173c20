/* Views that lie whole quarter turns apart. Turning both a voxel and a view by a quarter leaves the place
 * where the voxel falls, so one look at four such views serves four voxels. */
#pragma once

#include "proto/plan/views.h"

struct quartet {
    int views[4];   /* view i is i quarter turns on; -1 where there is none */
    float cos, sin; /* of view 0 */
};

/* Puts each view in one quartet, whose angles are within `tolerance_rad` of the views', and returns their
 * number. `out` has room for one for each view. */
int quartets_find(struct views *views, double tolerance_rad, struct quartet *out);
