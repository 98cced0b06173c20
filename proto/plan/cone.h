/* What the other geometries with slices of their own take from the circular cone's. */
#pragma once

#include "proto/plan/geometry.h"
#include "proto/plan/sight.h"

/* Voxels keep this share of the way from the axis to the source, which bounds their magnification. */
#define FURTHEST_SHARE 0.95

/* Checks the distances, and sets the recipe's voxel size and cone. */
bool cone_begin_beam(struct recipe *recipe, struct error *error);
/* The volume has `slices` unless the settings say. Each lies this many rows above the last, at the axis. */
bool cone_begin_slices(struct recipe *recipe, double slices, double rows_per_voxel, struct error *error);
/* How far from the axis a ray passes that falls this many columns from it. */
double cone_radius_at(const struct cone *cone, double columns);
/* These are as in struct geometry. */
int64_t cone_voxels_for(const struct recipe *recipe, int64_t columns);
bool cone_bound_grid(struct recipe *recipe, int64_t growth, struct error *error);
bool cone_weigh(struct recipe *recipe, struct arcs arcs, double overlap, struct error *error);
double cone_exemplify(struct settings *settings, int64_t columns);
/* Narrows the grid's mask to `radius`. */
bool cone_fit_mask(struct recipe *recipe, double radius, struct error *error);
bool cone_check_columns(double reach, struct error *error);
/* Whether views go all the way round. */
bool arc_is_closed(struct arc arc);
/* With the recipe's tilt, of a sample that has risen by `lift`. */
struct sight cone_sight_at(const struct recipe *recipe, double angle_rad, double lift);

/* From free.c. As cone_begin_beam and cone_radius_at, but for a parallel beam too, with a tilt or a helix. */
bool free_begin_beam(struct recipe *recipe, struct error *error);
double free_radius_at(const struct recipe *recipe, double columns);
