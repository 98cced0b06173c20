/* Where a voxel falls in one view, for every geometry whose slices are not detector rows. The host and the
 * GPU both compile it. */
#pragma once

#include "proto/plan/pixel.h"

/* A sight in float32, with z counted from some slice. On 2048 columns its rounding is 2e-4 of noise. */
struct quick_sight {
    alignas(16) float aside[4];
    float up[4], depth[4];
    float turned_rad;
};

EVERYWHERE double form_at(const double form[4], double x, double y, double z) {
    return form[0] * x + form[1] * y + form[2] * z + form[3];
}

static inline struct quick_sight quick_sight_of(const struct sight *sight, double z) {
    struct quick_sight quick;
    for (int i = 0; i < 4; i++) {
        quick.aside[i] = (float)(i < 3 ? sight->aside[i] : form_at(sight->aside, 0, 0, z));
        quick.up[i] = (float)(i < 3 ? sight->up[i] : form_at(sight->up, 0, 0, z));
        quick.depth[i] = (float)(i < 3 ? sight->depth[i] : form_at(sight->depth, 0, 0, z));
    }
    quick.turned_rad = (float)sight->turned_rad;
    return quick;
}

/* Whether voxels above each other fall on one column, and on evenly rising rows. */
EVERYWHERE bool sight_is_upright(const struct sight *sight) {
    return fabs(sight->aside[2]) < 1e-9 && fabs(sight->depth[2]) < 1e-12 && sight->up[2] > 0;
}

/* What all views share, with rows counted from the first that the voxels need. If those rows do not fit a
 * device's memory, it adds up bands of them that overlap by one. */
struct lens {
    bool arc;
    float focal_columns, per_focal; /* the second is zero in a parallel beam */
    float axis_bin, middle_row, roll;
    float last_row; /* a voxel beyond the first or the last takes that one */
    float band_first,
        band_end; /* the band at hand serves the voxels that fall from one to before the other */
    struct {
        double focal_columns, axis_bin, middle_row;
    } exact;
};

static inline struct lens lens_of(const struct recipe *recipe, struct range sinograms, struct range band) {
    const struct cone *cone = &recipe->cone;
    struct lens lens;
    lens.arc = cone->arc;
    lens.focal_columns = (float)(lens.exact.focal_columns = cone->focal_columns);
    lens.per_focal = (float)(1 / cone->focal_columns);
    lens.axis_bin = (float)(lens.exact.axis_bin = recipe->row.axis_bin);
    lens.middle_row = (float)(lens.exact.middle_row = cone->middle_row - (double)sinograms.first);
    lens.roll = (float)cone->roll;
    lens.last_row = (float)(range_count(sinograms) - 1);
    lens.band_first = (float)(band.first - sinograms.first);
    lens.band_end = band.end < sinograms.end ? (float)(band.end - 1 - sinograms.first) : INFINITY;
    return lens;
}

/* A voxel falls on first_bin + bin, and on `row`. The rest says where those after it along z do. */
struct hit {
    int first_bin;
    float bin, row, weight;
    float rows_per_voxel, bins_per_voxel, recession; /* the last two are zero if the sight is upright */
};

/* From the values of a sight's functions, and their steps along z. Its first_bin is zero. */
EVERYWHERE struct hit hit_from(const struct lens *lens, float aside, float up, float depth, float aside_step,
                               float up_step, float depth_step) {
    const float tangent = aside * lens->per_focal;
    const float nearness = lens->arc ? 1 / sqrtf(tangent * tangent + depth * depth) : 1 / depth;
    const float columns = lens->arc ? lens->focal_columns * atanf(tangent / depth) : aside * nearness;
    const float rows = up * nearness;
    const struct hit hit = {0,
                            lens->axis_bin + columns,
                            lens->middle_row + rows - lens->roll * columns,
                            nearness * nearness,
                            (up_step - rows * depth_step) * nearness,
                            (aside_step - columns * depth_step) * nearness,
                            depth_step * nearness};
    return hit;
}

EVERYWHERE struct hit hit_quickly(const struct lens *lens, const struct quick_sight *sight, float x, float y,
                                  float z) {
    const float *aside = sight->aside, *up = sight->up, *depth = sight->depth;
    return hit_from(lens, aside[0] * x + (aside[1] * y + (aside[2] * z + aside[3])),
                    up[0] * x + (up[1] * y + (up[2] * z + up[3])),
                    depth[0] * x + (depth[1] * y + (depth[2] * z + depth[3])), aside[2], up[2], depth[2]);
}

/* For precision single. `bin` is a fraction. */
EVERYWHERE struct hit hit_exactly(const struct lens *lens, const struct sight *sight, double x, double y,
                                  double z) {
    const double aside = form_at(sight->aside, x, y, z), depth = form_at(sight->depth, x, y, z);
    const double tangent = lens->arc ? aside / lens->exact.focal_columns : 0;
    const double nearness = lens->arc ? 1 / sqrt(tangent * tangent + depth * depth) : 1 / depth;
    const double columns = lens->arc ? lens->exact.focal_columns * atan(tangent / depth) : aside * nearness;
    const double rows = form_at(sight->up, x, y, z) * nearness, bin = lens->exact.axis_bin + columns;
    const struct hit hit = {(int)bin,
                            (float)(bin - (int)bin),
                            (float)(lens->exact.middle_row + rows - lens->roll * columns),
                            (float)(nearness * nearness),
                            (float)((sight->up[2] - rows * sight->depth[2]) * nearness),
                            (float)((sight->aside[2] - columns * sight->depth[2]) * nearness),
                            (float)(sight->depth[2] * nearness)};
    return hit;
}

/* Of the voxel that lies this many further along z. */
EVERYWHERE struct hit hit_further(struct hit hit, float voxels) {
    const float nearness = 1 / (1 + voxels * hit.recession);
    hit.bin += voxels * nearness * hit.bins_per_voxel;
    hit.row += voxels * nearness * hit.rows_per_voxel;
    hit.weight *= nearness * nearness;
    return hit;
}

/* Its ray's tangent on a flat detector, and its angle on an arc. */
EVERYWHERE float hit_across(const struct lens *lens, struct hit hit) {
    return ((float)hit.first_bin - lens->axis_bin + hit.bin) * lens->per_focal;
}

EVERYWHERE float lens_row_within(const struct lens *lens, float row) {
    const float above = row > 0 ? row : 0;
    return above < lens->last_row ? above : lens->last_row;
}

/* For an upright sight. */
EVERYWHERE float lens_row_at(const struct lens *lens, struct hit hit, int voxels_on) {
    return lens_row_within(lens, hit.row + (float)voxels_on * hit.rows_per_voxel);
}

EVERYWHERE bool lens_band_has(const struct lens *lens, float row) {
    return (row >= lens->band_first) & (row < lens->band_end);
}
