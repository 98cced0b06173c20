/* A recipe is a job's settings made definite for one scan: all that a device needs besides the data.
 * It is plain data, and travels from the daemon to the workers as it is. docs/geometry.md has the
 * conventions. */
#ifndef PROTO_PLAN_RECIPE_H
#define PROTO_PLAN_RECIPE_H

#include "proto/plan/cone.h"
#include "proto/plan/corrections.h"

/* Voxel (row, col) lies at x = x0 + col, y = y0 - row, in voxels from the axis. */
struct slice_grid {
    int width, height;
    double x0, y0;
    double mask_radius; /* voxels further out are zero; infinite without a mask */
};

/* A detector row as the filter sees it, cropped and binned. Position p of the padded row is column p -
 * pad_left. Of the filtered row, the `bins` positions from first_bin on are kept: all that the slice projects
 * to. */
struct row_layout {
    int columns, padded, pad_left, first_bin, bins;
    bool zero_padding;
    double axis_bin; /* where the axis falls, counted from first_bin */
    /* For an offset axis: the axis's column, and one over its signed distance from the nearer edge. */
    float axis_column, overlap_slope;
    double arc_step_rad; /* from column to column of an arc; else 0 */
};

struct recipe {
    struct scan_shape scan;
    struct settings settings; /* with no open ranges; after recipe_finish, with nothing left on auto */
    struct corrections corrections;
    struct range slices; /* in a parallel beam, slice z is made from sinogram z: the rows from z * bin on */
    struct slice_grid grid;
    struct row_layout row;
    struct cone cone;
    bool weighs_full_turn; /* whether views share out a full turn, or opposed ones count as the same */
    bool projects;         /* from a volume: then the grid is a sinogram's, with a row for each angle */
    double voxel_size_m;   /* NaN if the pixel size is not known */
    double unit_scale;     /* from attenuation per voxel to the unit asked for */
};

/* Checks the settings against the scan. The geometry is provisional until recipe_finish. */
bool recipe_begin(struct recipe *recipe, const struct settings *settings, const struct scan_shape *scan,
                  struct error *error);
/* Likewise for a volume's projections. `columns` is -1 for the volume's width. */
bool recipe_begin_projection(struct recipe *recipe, const struct settings *settings,
                             const struct scan_shape *volume, int64_t frames, int64_t columns,
                             struct error *error);
/* Settles the geometry once the centre and the angles are known. The arc is in the scan's own sense. The
 * slices need no more rows afterwards than before. */
bool recipe_finish(struct recipe *recipe, double center, struct arc arc, struct error *error);

/* Whether it is filtered back-projection, or else the solver's work. */
static inline bool recipe_is_filtered(const struct recipe *recipe) {
    return !recipe->projects && recipe->settings.method == METHOD_FBP;
}

/* The angle after which views repeat each other. */
static inline double recipe_period_rad(const struct recipe *recipe) {
    return recipe->weighs_full_turn ? 2 * M_PI : M_PI;
}

/* The sinograms, which are binned rows, and the detector rows that these slices are made from. Both ends rise
 * with the slices. */
struct range recipe_sinograms_for(const struct recipe *recipe, struct range slices);
struct range recipe_rows_for(const struct recipe *recipe, struct range slices);
/* A run of this many slices that is made from as many rows as any. */
struct range recipe_widest_slab(const struct recipe *recipe, int64_t slices);
/* The most rows that one slice is made from. */
int64_t recipe_rows_per_slice(const struct recipe *recipe);
bool recipe_uses_stack(const struct recipe *recipe, int stack);
/* Whether its voxels are stored as something other than the float32 that they are made in. */
bool recipe_converts(const struct recipe *recipe);
int64_t recipe_slice_bytes(const struct recipe *recipe);
/* What turns sums over views, weighted by their angles, into voxels. */
double recipe_output_scale(const struct recipe *recipe);
/* Voxels times views, for one slice: the measure of its work. */
double recipe_updates(const struct recipe *recipe);

#endif
