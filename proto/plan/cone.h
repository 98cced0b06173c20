/* A cone beam's geometry, checked and turned into what the kernels compute with. docs/cone.md describes it.
 */
#ifndef PROTO_PLAN_CONE_H
#define PROTO_PLAN_CONE_H

#include "proto/error.h"
#include "proto/plan/views.h"

/* Lengths are in voxels. Columns and rows are binned, and each such row has one sinogram. */
struct cone {
    bool arc, masked;
    int rows;
    double source;                    /* its distance from the axis */
    double focal_columns, focal_rows; /* and from the detector */
    double middle_row;                /* where the central ray falls */
    double roll;                      /* rows by which a level line rises from one column to the next */
    double z0;                        /* of slice 0 */
    double reach;                     /* no voxel that is made lies further from the axis */
    double scale;                     /* of the sums, to attenuation per voxel */
    /* For Parker's weights: where the views begin, and half of what they cover beyond a half turn. */
    double start_rad, spare_rad;
};

struct recipe;

/* Refuses a cone's settings in a parallel beam. */
bool cone_check_absent(const struct recipe *recipe, struct error *error);
/* For recipe_begin: checks the settings, closes those that are on auto, and picks the slices. */
bool cone_begin(struct recipe *recipe, struct error *error);
/* Sets the reach from the furthest voxel, unless the source would be inside the volume. */
bool cone_set_reach(struct recipe *recipe, double reach, struct error *error);
/* For recipe_finish: settles an automatic weighting, and checks that the views suffice for it. `narrow` is
 * the columns from the axis to the detector's nearer edge. */
bool cone_settle_weighting(struct recipe *recipe, struct arc arc, double narrow, struct error *error);

/* Whether all the job's voxels lie outside the field. */
bool cone_masks_everything(const struct recipe *recipe);

/* The radius that a ray grazes if it falls this many columns from the axis, and the other way round. */
double cone_radius_at(const struct cone *cone, double columns);
double cone_columns_at(const struct cone *cone, double radius);
/* The sinograms that these slices are made from. Both ends rise with the slices. */
struct range cone_sinograms_for(const struct cone *cone, struct range slices);

#endif
