/* Joseph's forward projection. A ray crosses each of the slice's rows, or each of its columns if it runs more
 * along the rows. It takes the value there by linear interpolation, for as long as it takes to cross. */
#pragma once

#include "gpu/slab.h"

struct rays {
    struct slice_grid grid;
    int columns;
    double axis_column;
    const struct views *views;
};

static inline struct rays rays_of(const struct slab *slab) {
    const struct recipe *recipe = &slab->recipe;
    const struct rays rays = {recipe->grid, recipe->row.columns,
                              recipe->projected_views ? recipe->settings.center : recipe->row.axis_column,
                              &slab->views};
    return rays;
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
