/* A linear map from volumes to projections, which a device applies and transposes.
 *
 * In Joseph's projector a ray crosses each plane of voxels that lies most across it. It takes the value there
 * by linear interpolation, for as long as it takes to cross. Where slices are rows, those planes are lines.
 * walk.h has the other geometries, and fourier/gridding.h the Fourier projector. */
#pragma once

#include "gpu/slab.h"

enum rays_kind { RAYS_IN_SLICES, RAYS_BY_SPECTRA, RAYS_IN_SPACE };

/* A pixel's place on a level detector is to_level times its distance from (column, row). */
struct detector_map {
    float column, row, to_level[2][2], to_stored[2][2];
    float arc_columns; /* from the source to an arc; 0 if the detector is flat */
};

struct rays {
    enum rays_kind kind;
    bool single;
    int kernel; /* whose instruction set the host takes */
    struct slice_grid grid;
    int slices, view_count, rows, columns;
    int64_t row_step, view_step; /* in the projections, whose columns touch */
    double axis_column;
    struct detector_map map;
    const struct views *views;
    const struct fan *fans; /* by view, in space */
};

/* For these of the domain's slices, and projections as [row][view][column]. It has no views yet. */
struct rays rays_shaped(const struct recipe *recipe, struct range slices, struct range sinograms);
/* Likewise for the largest slab of this many slices. */
struct rays rays_for_any(const struct recipe *recipe, int64_t slices);
/* With the slab's views. It fills the slab's fans, and borrows them. */
struct rays rays_of(struct slab *slab, struct range slices, struct range sinograms);

static inline int64_t rays_voxels(const struct rays *rays) {
    return (int64_t)rays->slices * rays->grid.height * rays->grid.width;
}

/* The ray to column k crosses line i at origin + k * per_column + i * per_line. A line is one of the slice's
 * rows, or if `transposed` one of its columns. */
struct crossing {
    double origin, per_column, per_line;
    float length;
    bool transposed;
};

static inline struct crossing crossing_of(const struct rays *rays, int view) {
    const double c = rays->views->list[view].cos, s = rays->views->list[view].sin;
    const double corner = rays->axis_column + rays->grid.x0 * c + rays->grid.y0 * s;
    const struct crossing of_rows = {-corner / c, 1 / c, s / c, (float)(1 / fabs(c)), false};
    const struct crossing of_columns = {corner / s, -1 / s, c / s, (float)(1 / fabs(s)), true};
    return fabs(c) >= fabs(s) ? of_rows : of_columns;
}

/* The same from a voxel's side: it falls on origin + col * per_col + row * per_row. A column at a distance d
 * from there has the weight length * (1 - length * d), if that is positive. */
struct landing {
    double origin, per_col, per_row;
    float length;
};

static inline struct landing landing_of(const struct rays *rays, int view) {
    const double c = rays->views->list[view].cos, s = rays->views->list[view].sin;
    const struct landing landing = {rays->axis_column + rays->grid.x0 * c + rays->grid.y0 * s, c, -s,
                                    (float)(1 / fmax(fabs(c), fabs(s)))};
    return landing;
}
