/* A geometry says how slices lie to the detector. Each has a file of its own and a row in geometry.c. */
#pragma once

#include "proto/plan/recipe.h"

/* Where a voxel falls in one view: `columns` from the axis, on a binned row. It gets `weight` of that place.
 */
struct shadow {
    double columns, sinogram, weight;
};

struct geometry {
    const char *name;     /* as in "for a cone" */
    unsigned takes;       /* settings with these ONLY_ flags */
    bool slices_are_rows; /* slice z is made from sinogram z alone */
    int overhead_slices; /* what a slab spends on sinograms that its neighbours filter too, in slices' time */

    /* Checks the settings, and closes those on auto. Sets the recipe's slices, voxel size and cone. */
    bool (*begin)(struct recipe *recipe, struct error *error);
    /* The width in voxels of what this many binned columns see. */
    int64_t (*voxels_for)(const struct recipe *recipe, int64_t columns);
    /* Checks the provisional grid, whose size may yet grow by `growth`. May be NULL. */
    bool (*bound_grid)(struct recipe *recipe, int64_t growth, struct error *error);
    /* Settles an automatic weighting. `overlap` is the columns from the axis to the nearer edge's. */
    bool (*weigh)(struct recipe *recipe, struct arcs arcs, double overlap, struct error *error);
    /* Fits the final grid to a field that ends `edge` columns from the axis. Turns *reach from voxels into
     * columns. May be NULL. */
    bool (*fit_grid)(struct recipe *recipe, double edge, double *reach, struct error *error);
    /* The sinograms that these slices are made from. Both ends rise with the slices. */
    struct range (*sinograms_for)(const struct recipe *recipe, struct range slices);

    /* Of a view, with its pose if the scan has them. NULL if slices are rows. */
    struct sight (*sight)(const struct recipe *recipe, const double *pose, double angle_rad);

    /* The definition that kernels are checked against, in float64. x and y are in voxels from the axis. */
    struct shadow (*shadow)(const struct recipe *recipe, const struct view *view, const struct sight *sight,
                            double x, double y, int64_t slice);
    /* Makes default settings those of a typical scan with this geometry, and returns its arc in radians. */
    double (*exemplify)(struct settings *settings, int64_t columns);
};

extern const struct geometry *const geometries[GEOMETRY_COUNT];

static inline const struct geometry *geometry_of(const struct recipe *recipe) {
    return geometries[recipe->geometry];
}

int geometry_for(const struct settings *settings, bool has_poses);
/* Refuses settings that only other geometries take. */
bool geometry_check(int geometry, const struct settings *settings, struct error *error);
