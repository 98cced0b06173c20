/* Feldkamp's method, as the host and the GPU both compile it: the weights before the filter, and where a
 * voxel falls after it. */
#pragma once

#include "proto/plan/pixel.h"

/* Whether there is anything to do here. A parallel beam's weights are one, and its voxels keep their rows. */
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
    bool arc, parker;
    float axis_column, last_column, per_column, up_squared, spare;
};

EVERYWHERE struct cone_weights cone_weights_of(const struct cone *cone, const struct row_layout *row,
                                               bool parker, int sinogram) {
    const float up = (float)((sinogram - cone->middle_row) / cone->focal_rows);
    const struct cone_weights weights = {cone->arc,
                                         parker,
                                         row->axis_column,
                                         (float)(row->columns - 1),
                                         (float)(1 / cone->focal_columns),
                                         up * up,
                                         (float)cone->spare_rad};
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

/* Of a ray's angle to the central one. */
EVERYWHERE float cone_cosine(const struct cone_weights *weights, int column) {
    const float across = cone_across(weights, column);
    return weights->arc ? cosf(across) / sqrtf(1 + weights->up_squared)
                        : 1 / sqrtf(1 + across * across + weights->up_squared);
}

/* A ray's share of a short scan. */
EVERYWHERE float cone_share(const struct cone_weights *weights, float turned, int column) {
    const float across = cone_across(weights, column);
    return weights->parker ? parker_weight(turned, weights->arc ? across : atanf(across), weights->spare) : 1;
}

EVERYWHERE float cone_weight(const struct cone_weights *weights, float turned, int column) {
    return cone_cosine(weights, column) * cone_share(weights, turned, column);
}

/* The geometry for back-projection, with rows counted from the first that the voxels need. If those rows do
 * not fit a device's memory, it adds up bands of them that overlap by one. */
struct cone_lens {
    bool arc;
    float per_source, focal_columns, rows_per_voxel; /* the last at the axis */
    float axis_bin, middle_row, roll;
    float last_row; /* a voxel beyond the first or the last takes that one */
    float band_first,
        band_end; /* the band at hand serves the voxels that fall from one to before the other */
    struct {
        double per_source, focal_columns, rows_per_voxel, axis_bin, middle_row;
    } exact;
};

static inline struct cone_lens cone_lens_of(const struct recipe *recipe, struct range sinograms,
                                            struct range band) {
    const struct cone *cone = &recipe->cone;
    struct cone_lens lens;
    lens.arc = cone->arc;
    lens.per_source = (float)(lens.exact.per_source = 1 / cone->source);
    lens.focal_columns = (float)(lens.exact.focal_columns = cone->focal_columns);
    lens.rows_per_voxel = (float)(lens.exact.rows_per_voxel = cone->focal_rows / cone->source);
    lens.axis_bin = (float)(lens.exact.axis_bin = recipe->row.axis_bin);
    lens.middle_row = (float)(lens.exact.middle_row = cone->middle_row - (double)sinograms.first);
    lens.roll = (float)cone->roll;
    lens.last_row = (float)(range_count(sinograms) - 1);
    lens.band_first = (float)(band.first - sinograms.first);
    lens.band_end = band.end < sinograms.end ? (float)(band.end - 1 - sinograms.first) : INFINITY;
    return lens;
}

/* A voxel falls on first_bin + bin, and on `row`. Each one after it along z falls rows_per_voxel further. */
struct cone_hit {
    int first_bin;
    float bin, row, rows_per_voxel, weight;
};

/* Its first_bin is zero. On 2048 columns its rounding is 2e-4 of noise. */
EVERYWHERE struct cone_hit cone_hit_of(const struct cone_lens *lens, float x, float y, float z, float cos,
                                       float sin) {
    const float aside = (x * cos + y * sin) * lens->per_source,
                depth = 1 + (y * cos - x * sin) * lens->per_source;
    const float nearness = lens->arc ? 1 / sqrtf(aside * aside + depth * depth) : 1 / depth;
    const float columns = lens->focal_columns * (lens->arc ? atanf(aside / depth) : aside * nearness);
    const float rows_per_voxel = nearness * lens->rows_per_voxel;
    const struct cone_hit hit = {0, lens->axis_bin + columns,
                                 lens->middle_row + z * rows_per_voxel - lens->roll * columns, rows_per_voxel,
                                 nearness * nearness};
    return hit;
}

/* The same for precision single. `bin` is a fraction. */
EVERYWHERE struct cone_hit cone_hit_exactly(const struct cone_lens *lens, double x, double y, double z,
                                            double cos, double sin) {
    const double aside = (x * cos + y * sin) * lens->exact.per_source,
                 depth = 1 + (y * cos - x * sin) * lens->exact.per_source;
    const double nearness = lens->arc ? 1 / sqrt(aside * aside + depth * depth) : 1 / depth;
    const double columns = lens->exact.focal_columns * (lens->arc ? atan(aside / depth) : aside * nearness);
    const double rows_per_voxel = nearness * lens->exact.rows_per_voxel, bin = lens->exact.axis_bin + columns;
    const struct cone_hit hit = {(int)bin, (float)(bin - (int)bin),
                                 (float)(lens->exact.middle_row + z * rows_per_voxel - lens->roll * columns),
                                 (float)rows_per_voxel, (float)(nearness * nearness)};
    return hit;
}

EVERYWHERE float cone_row_within(const struct cone_lens *lens, float row) {
    const float above = row > 0 ? row : 0;
    return above < lens->last_row ? above : lens->last_row;
}

EVERYWHERE float cone_row_at(const struct cone_lens *lens, struct cone_hit hit, int voxels_on) {
    return cone_row_within(lens, hit.row + (float)voxels_on * hit.rows_per_voxel);
}

EVERYWHERE bool cone_band_has(const struct cone_lens *lens, float row) {
    return (row >= lens->band_first) & (row < lens->band_end);
}

/* Within this radius, every view's rows hold the voxels at height z. It is negative if they hold none. */
EVERYWHERE double cone_field_at(const struct cone *cone, double z) {
    const double top = (-0.5 - cone->middle_row) / cone->focal_rows;
    const double bottom = (cone->rows - 0.5 - cone->middle_row) / cone->focal_rows;
    return cone->masked
               ? fmin((z - top * cone->source) / fabs(top), (bottom * cone->source - z) / fabs(bottom))
               : INFINITY;
}

/* The square of the radius within which a slice's voxels are made, or -1. */
EVERYWHERE double cone_slice_limit(const struct cone *cone, const struct slice_grid *grid, int64_t slice) {
    const double radius = fmin(grid->mask_radius, cone_field_at(cone, cone->z0 + (double)slice));
    return radius < 0 ? -1 : radius * radius;
}
