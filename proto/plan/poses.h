/* Poses: twelve numbers for each frame, as docs/trajectories.md describes them. */
#pragma once

#include "proto/plan/sight.h"

#define POSE_NUMBERS 12

/* What can be told without knowing the beam, and the rest of one pose. */
bool poses_check(const double *poses, int64_t count, struct error *error);
bool poses_check_beam(const struct recipe *recipe, const double *poses, int64_t frame, struct error *error);
/* Checks them, and gives each pose its angle about the path's axis, counted on from turn to turn. Those serve
 * as the scan's angles. */
bool poses_angles(const double *poses, int64_t count, double *angles_rad, struct error *error);

/* Finds the circle or helix that the scan's poses keep near, and describes it in the recipe's cone and path.
 * That settles center and center_row. */
bool poses_fit(struct recipe *recipe, struct error *error);
/* Its turned_rad is left at zero. */
struct sight poses_sight(const struct recipe *recipe, const double *numbers);
/* For a projector, whose poses need no path. Places are counted from the detector's middle. */
struct sight poses_plain_sight(const struct recipe *recipe, const double *numbers);
