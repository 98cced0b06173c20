/* A recipe is a job's settings made definite for one scan: all that a device needs besides the data.
 * It is plain data, and travels from the daemon to the workers as it is. docs/geometry.md has the
 * conventions. */
#pragma once

#include "proto/plan/corrections.h"
#include "proto/plan/views.h"

#define MAX_SLAB_SLICES 128

enum { GEOMETRY_PARALLEL, GEOMETRY_CONE, GEOMETRY_FREE_PARALLEL, GEOMETRY_FREE_CONE, GEOMETRY_COUNT };
#define FOR_PARALLEL (1U << GEOMETRY_PARALLEL)
#define FOR_CONE (1U << GEOMETRY_CONE)
#define FOR_FREE (1U << GEOMETRY_FREE_PARALLEL | 1U << GEOMETRY_FREE_CONE)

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

/* The beam. A parallel one has infinite distances. Lengths are in voxels. Columns and rows are binned, and
 * each such row has one sinogram. */
struct cone {
    bool arc, masked;
    int rows;
    double source;                    /* its distance from the axis */
    double focal_columns, focal_rows; /* and from the detector */
    double middle_row;                /* where the central ray falls */
    double roll;                      /* rows by which a level line rises from one column to the next */
    double z0;                        /* of slice 0 */
    double reach;                     /* no voxel that is made lies further from the axis */
    double gain, scale;               /* of the sums, to attenuation per voxel: the second, once weighed */
    /* The heights at which the top and the bottom row cut the axis, and how they close in for each voxel
     * further out. */
    double field_ends[2], field_slopes[2];
    double hand;  /* -1 if the columns run against the turn, else 1 */
    double slant; /* the tangent of the angle between the detector's normal and the ray through the axis */
    int moment;   /* 1 in a steep helix's second pass: see helix.h */
    /* For Parker's weights: where the views begin, and half of what they cover beyond a half turn. */
    double start_rad, spare_rad;
};

/* Angles are in the views' sense. helix.h has the rest. */
struct helix {
    double rise;      /* voxels for each radian; 0 if it is no helix */
    double level_rad; /* a slice's own angle is level_rad + z / rise */
    /* The stated angles are near first_rad + frame * step_rad, but for whole turns if they are wrapped. */
    double first_rad, step_rad;
    bool is_wrapped, steep;
    struct interval angles, window; /* of the job's frames; and about its own, in which a slice is seen */
    double period_rad, least_edge_rad;
    int64_t slice_frames; /* about how many one slice is made from */
    double turn_rad;      /* what a slice's weights add up to */
    double fan_rad;       /* how far a ray's angle may be from its view's, where that counts */
};

/* Three linear functions of a voxel's (x, y, z, 1). On a flat detector it falls aside / depth columns from
 * the axis and up / depth rows from the middle one, and gets 1 / depth^2 of that place. See sight.h. */
struct sight {
    double aside[4], up[4], depth[4];
    double turned_rad;
};

#define PATH_STEPS 32

/* A trajectory, as far as it is not the upright circle. */
struct path {
    bool has_poses;
    bool is_centred; /* its axis runs along z, through x = y = 0 */
    double sin_tilt;
    double roll_rad, aspect; /* of the frames as they are stored; a pixel's width over its height */
    double voxel_pixels;     /* a voxel's side, in unbinned pixels' widths */
    struct helix helix;
    struct sight sight; /* the middle view's */
    double reach_columns;
    /* For each run of this many of the job's slices, the sinograms that it is made from. */
    int64_t step_slices;
    struct range sinograms[PATH_STEPS];
    /* Of poses: how many of their lengths make a voxel, their axis, and its x and y as the slices are made.
     */
    double pose_units, axis[3], point[3], middle[2];
};

/* The voxels that an iterative method solves for. They lie on the lattice of the job's, and include those. */
struct domain {
    struct slice_grid grid;
    bool has_rim;        /* whether it reaches beyond the field, and is not just the job's grid */
    int halo;            /* the sinograms on either side of a slab's own that it takes too */
    bool is_whole;       /* whether the job is solved in one piece, since its rays cross slices */
    struct range slices; /* if so; they may reach beyond the volume */
};

struct recipe {
    struct scan_shape scan;   /* without its motion */
    struct settings settings; /* with no open ranges; after recipe_finish, with nothing left on auto */
    int geometry, method;
    struct corrections corrections;
    struct range slices; /* in a parallel beam, slice z is made from sinogram z: the rows from z * bin on */
    struct slice_grid grid;
    int64_t widest_size; /* that an automatic size may grow to in recipe_finish */
    struct row_layout row;
    struct cone cone;
    struct path path;
    struct domain domain;
    struct range frames;   /* those of settings.frames that the slices are made from */
    int64_t slab_frames;   /* the most that one slab is */
    bool reverses_slices;  /* see flip.h */
    bool lacks_turn;       /* whether it is laminography of less than a turn */
    int64_t unseen_slices; /* beyond a helix's ends */
    bool weighs_full_turn; /* whether views share out a full turn, or opposed ones count as the same */
    bool is_checked;       /* whether the daemon has had the whole scan looked at */
    bool is_full_turn;     /* whether the frames that arrived make one */
    double short_rad;      /* by which a cone's views fall short of the arc that they need */
    int64_t excluded;      /* how many of the job's frames exclude_frames names */
    bool outside_field;    /* whether the mask leaves none of its voxels */
    int projected_views;   /* of a forward projection, whose scan is a volume; else 0 */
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
/* Settles the geometry once the centre and the angles are known. The slices need no more rows afterwards than
 * before. */
bool recipe_finish(struct recipe *recipe, double center, struct arcs arcs, struct error *error);

/* What the plan knows of a method. Its work is in gpu/methods. */
struct method_rules {
    const char *name;    /* as in "... is for a parallel beam" */
    unsigned geometries; /* a bit for each that it takes */
    unsigned takes;      /* settings with these ONLY_ flags */
    int64_t iterations;  /* by default; 0 if it does not iterate */
    bool by_spectra; /* whether it sums the views' spectra, and so interpolates without losing a frequency */
    bool projects;
    /* Whether, in an upright parallel beam, it solves for the slice alone, and pairs Joseph's projector with
     * the back-projector of fbp. Release 1.0 did. */
    bool keeps_to_slice;
    int halo; /* as in struct domain */
};
extern const struct method_rules method_rules[METHOD_COUNT];
bool method_check(int method, int geometry, const struct settings *settings, struct error *error);

/* Whether it iterates with the back-projector of fbp, and not with its projector's transpose. */
bool recipe_iterates_with_kernel(const struct recipe *recipe);
/* Whether it needs one of a device's back-projectors. */
bool recipe_uses_kernel(const struct recipe *recipe);

/* Leaves an end that was not given open. */
bool roi_parse(const char *text, struct range *rows, struct range *cols, struct error *error);

/* Leaves a recipe only these of its frames. */
void recipe_narrow(struct recipe *recipe, struct range frames);

/* For the geometries. Takes offset weights if the settings or the centre call for them, and checks them. */
bool recipe_try_offset(struct recipe *recipe, struct arc arc, double overlap, struct error *error);
/* Whether that overhang is on the side nearer the axis alone, once the centre is known. */
bool recipe_overhangs_near_side(const struct recipe *recipe, int overhang);
/* How far from the axis the furthest voxel lies. */
double grid_reach(const struct slice_grid *grid);

/* Of each of the job's results: a slice, or a projection's sinogram. */
static inline int recipe_output_width(const struct recipe *recipe) {
    return recipe->projected_views ? recipe->row.columns : recipe->grid.width;
}

static inline int recipe_output_height(const struct recipe *recipe) {
    return recipe->projected_views ? recipe->projected_views : recipe->grid.height;
}

static inline int64_t recipe_slice_voxels(const struct recipe *recipe) {
    return (int64_t)recipe->grid.width * recipe->grid.height;
}

static inline int recipe_interpolation(const struct recipe *recipe) {
    return method_rules[recipe->method].by_spectra ? INTERPOLATION_BAND_LIMITED
                                                   : recipe->settings.interpolation;
}

/* The most that one slab is made from. */
static inline int64_t recipe_slab_frames(const struct recipe *recipe) {
    return min64(recipe->slab_frames, range_count(recipe->settings.frames));
}

static inline bool recipe_is_helical(const struct recipe *recipe) {
    return recipe->path.helix.rise != 0;
}

/* Beyond a tilt of 5 degrees, opposed views see the sample so differently that half a turn will not do. */
static inline bool recipe_is_laminography(const struct recipe *recipe) {
    return fabs(recipe->path.sin_tilt) > sin(5 * M_PI / 180);
}

/* The angle after which views repeat each other. A helix's never do. */
static inline double recipe_period_rad(const struct recipe *recipe) {
    return recipe_is_helical(recipe) ? INFINITY : recipe->weighs_full_turn ? 2 * M_PI : M_PI;
}

/* The sinograms, which are binned rows, and the detector rows that these slices are made from. Both ends rise
 * with the slices. */
struct range recipe_sinograms_for(const struct recipe *recipe, struct range slices);
struct range recipe_rows_for(const struct recipe *recipe, struct range slices);
bool recipe_uses_stack(const struct recipe *recipe, int stack);
/* Whether its voxels are stored as something other than the float32 that they are made in. */
bool recipe_converts(const struct recipe *recipe);
int64_t recipe_output_pixels(const struct recipe *recipe);
int64_t recipe_slice_bytes(const struct recipe *recipe);
/* What turns sums over views, weighted by their angles, into voxels. */
double recipe_output_scale(const struct recipe *recipe);
/* Voxels times views, for one slice: the measure of its work. */
double recipe_updates(const struct recipe *recipe);
