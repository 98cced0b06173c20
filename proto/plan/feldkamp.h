/* Feldkamp's method, as the host and the GPU both compile it: the weights before the filter, and the field.
 */
#pragma once

#include "proto/plan/pixel.h"

/* Whether there is anything to do here. A parallel beam's weights are one. */
EVERYWHERE bool cone_diverges(const struct cone *cone) {
    return cone->source < INFINITY;
}

/* How far a view lies into a short scan. */
EVERYWHERE float cone_turned(const struct cone *cone, const struct view *view) {
    const double turned = view->angle_rad - cone->start_rad;
    return (float)(turned - 2 * M_PI * floor(turned / (2 * M_PI)));
}

EVERYWHERE float smooth_rise(float done, float whole) {
    const float sine = done >= whole ? 1 : done <= 0 ? 0 : sinf(1.5707963F * done / whole);
    return sine * sine;
}

/* The ray at `fan` from the central one is measured again, mirrored, after pi - 2 fan. */
EVERYWHERE float parker_weight(float turned, float fan, float spare) {
    return smooth_rise(turned, 2 * (spare + fan)) *
           smooth_rise((float)M_PI + 2 * spare - turned, 2 * (spare - fan));
}

/* What a sinogram's pixels are multiplied by, in float32 for the filters' inner loops. */
struct cone_weights {
    bool arc, parker, moment;
    float axis_column, last_column, per_column, up_squared, spare, slant;
};

EVERYWHERE struct cone_weights cone_weights_of(const struct cone *cone, const struct row_layout *row,
                                               bool parker, int sinogram) {
    const float up = (float)((sinogram - cone->middle_row) / cone->focal_rows);
    const struct cone_weights weights = {cone->arc,
                                         parker,
                                         cone->moment != 0,
                                         row->axis_column,
                                         (float)(row->columns - 1),
                                         (float)(cone->hand / cone->focal_columns),
                                         up * up,
                                         (float)cone->spare_rad,
                                         (float)cone->slant};
    return weights;
}

/* A ray's tangent on a flat detector, and its angle on an arc. Padding has that of the edge that it
 * continues. */
EVERYWHERE float cone_across(const struct cone_weights *weights, int column) {
    const float inside = column < 0                             ? 0
                         : (float)column < weights->last_column ? (float)column
                                                                : weights->last_column;
    return (inside - weights->axis_column) * weights->per_column;
}

/* Of a ray's angle to the central one; in a steep helix's second pass, times its tangent. */
EVERYWHERE float cone_cosine(const struct cone_weights *weights, int column) {
    const float across = cone_across(weights, column), from_foot = across + weights->slant;
    const float cosine = weights->arc ? cosf(across) / sqrtf(1 + weights->up_squared)
                                      : (1 + weights->slant * from_foot) /
                                            sqrtf(1 + from_foot * from_foot + weights->up_squared);
    return weights->moment ? across * cosine : cosine;
}

/* A ray's share of a short scan. */
EVERYWHERE float cone_share(const struct cone_weights *weights, float turned, int column) {
    const float across = cone_across(weights, column);
    return weights->parker ? parker_weight(turned, weights->arc ? across : atanf(across), weights->spare) : 1;
}

EVERYWHERE float cone_weight(const struct cone_weights *weights, float turned, int column) {
    return cone_cosine(weights, column) * cone_share(weights, turned, column);
}

/* Within this radius, every view's rows hold the voxels at height z. It is negative if they hold none. */
EVERYWHERE double cone_field_at(const struct cone *cone, double z) {
    return cone->masked ? fmin((z - cone->field_ends[0]) / cone->field_slopes[0],
                               (cone->field_ends[1] - z) / cone->field_slopes[1])
                        : INFINITY;
}

/* The square of the radius within which a slice's voxels are made, or -1. */
EVERYWHERE double cone_slice_limit(const struct cone *cone, const struct slice_grid *grid, int64_t slice) {
    const double radius = fmin(grid->mask_radius, cone_field_at(cone, cone->z0 + (double)slice));
    return radius < 0 ? -1 : radius * radius;
}
