/* How a calibration is put together.
 *
 * A *witness* is something that must hold between the views if the geometry is right. It states that as many
 * equations in the unknowns. Each witness is weighed by how well its own equations agree, and all are solved
 * together, on ever finer levels.
 *
 * All is in the frames as they are stored. Lengths are in columns, and in the volume as they appear at the
 * axis. A place (s, t) is on the level detector, from the axis and center_row. */
#pragma once

#include "proto/calibrate/miniature.h"
#include "proto/calibrate/team.h"

#define MOST_LEVELS 6
/* Each witness's equations come in this many parts, from separate parts of the sample where it can. */
#define PARTS 8
#define GOLDEN 0.6180339887498949

/* The unknowns. The angles are in radians. If frames are aligned, each key view's two shifts follow. */
enum { CENTER, ROLL, TILT, GLOBALS };
#define MOST_UNKNOWNS (GLOBALS + 2 * MOST_KEYS)

struct guess {
    double at[MOST_UNKNOWNS];
};

/* Minus the logarithm of a likelihood, as x' matrix x / 2 - x' vector. */
struct evidence {
    double matrix[MOST_UNKNOWNS * MOST_UNKNOWNS]; /* the lower half, in rows as long as there are unknowns */
    double vector[MOST_UNKNOWNS];
};

struct fit {
    const struct miniature *miniature;
    struct team *team;
    struct pictures levels[MOST_LEVELS]; /* the finest first. The slot after the views has the keys' mean */
    int level_count;
    int keys, unknowns;
    bool aligns, is_free[GLOBALS], is_arc;
    double per_focal; /* one over the source's distance; 0 in a parallel beam */
    double aspect, half_width;
    struct guess guess;
    double start[GLOBALS];  /* about which the priors lie */
    double jitter, drift;   /* how large the shifts are taken to be, from view to view and smoothly */
    double errors[GLOBALS]; /* standard ones */
    double shift_error;     /* likewise, but for a rigid motion */
};

/* A guess on one level. */
struct scene {
    const struct fit *fit;
    const struct pictures *level;
    const struct guess *guess;
    const struct guess *anchor; /* it chooses the places, so that nearby guesses are judged on the same */
    bool is_hasty;              /* only the likeness is wanted, from few places */
    double roll_cos, roll_sin, tilt_cos, tilt_sin;
    float steps[2][2],
        limits[2][2];        /* the level's pixels for each unit of s and t; where they can be trusted */
    struct interval span[2]; /* the frames' s and t, were there no roll */
};

struct scene scene_of(const struct fit *fit, int level, const struct guess *guess,
                      const struct guess *anchor);

/* A view as a scene has it. */
struct placed_view {
    const float *pixels;
    float origin[2]; /* the pixel on which (0, 0) falls */
};

/* `found` is added to the view's own shift. */
struct placed_view scene_place(const struct scene *scene, int view, const double found[2]);
struct placed_view scene_key(const struct scene *scene, int key);
/* The mean of the views, or else just where a view without a shift lies. */
struct placed_view scene_mean(const struct scene *scene);
/* The largest shift of a key view. */
double scene_largest_shift(const struct scene *scene, int axis);

/* In a full turn, keys count on from turn to turn. */
static inline int key_within(const struct fit *fit, int key) {
    return (key + fit->keys) % fit->keys;
}
double key_angle(const struct fit *fit, int key);
/* The last key at or before an angle, or -1. */
int key_before(const struct fit *fit, double angle_rad);
/* The level's pixels by which the rim of the field moves in an angle. */
double scene_travel(const struct scene *scene, double angle_rad);

/* A point at a across the beam and b along it falls on (s, t), and is magnified by `nearness`. */
struct spot {
    float s, t, nearness;
};

static inline struct spot scene_spot(const struct scene *scene, float a, float b, float z) {
    const float lean = (float)scene->tilt_sin, stand = (float)scene->tilt_cos;
    const float per_focal = (float)scene->fit->per_focal, depth = 1 + per_focal * (b * stand - z * lean);
    const bool is_arc = scene->fit->is_arc;
    const float nearness = 1 / (is_arc ? hypotf(depth, a * per_focal) : depth);
    return (struct spot){is_arc ? atan2f(a * per_focal, depth) / per_focal : a * nearness,
                         (z * stand + b * lean) * nearness, nearness};
}

/* The attenuation, and its derivatives along s and t. */
struct sample {
    float value, s, t, ss, st, tt;
    bool is_inside;
};

typedef float four __attribute__((vector_size(16), aligned(4), may_alias));

/* A cubic B-spline's weights, and those of its derivatives. */
struct taps {
    four value, slope, bend;
};

static inline struct taps taps_at(float part) {
    const four a = {-1 / 6.0F, 0.5F, -0.5F, 1 / 6.0F}, b = {0.5F, -1, 0.5F, 0}, c = {-0.5F, 0, 0.5F, 0},
               d = {1 / 6.0F, 4 / 6.0F, 1 / 6.0F, 0};
    return (struct taps){((a * part + b) * part + c) * part + d, (3 * a * part + 2 * b) * part + c,
                         6 * a * part + 2 * b};
}

static inline float sum_of(four values) {
    return (values[0] + values[2]) + (values[1] + values[3]);
}

static inline __attribute__((always_inline)) struct sample
scene_sample(const struct scene *scene, struct placed_view view, float s, float t) {
    const float(*steps)[2] = scene->steps;
    struct taps taps[2];
    ptrdiff_t whole[2];
    bool is_inside = true;
    for (int axis = COLUMNS; axis <= ROWS; axis++) {
        const float at = view.origin[axis] + steps[axis][0] * s + steps[axis][1] * t;
        const float last = (float)(scene->level->size[axis] - 1), above = at > 0 ? at : 0;
        const float within = above < last ? above : last;
        is_inside &= (at >= scene->limits[axis][0]) & (at <= scene->limits[axis][1]);
        whole[axis] = (int)within;
        taps[axis] = taps_at(within - (float)whole[axis]);
    }
    const ptrdiff_t pitch = pictures_pitch(scene->level);
    four level = {0}, slope = {0}, bend = {0};
    for (int i = 0; i < 4; i++) {
        const four line = *(const four *)(view.pixels + (whole[ROWS] + i - 1) * pitch + whole[COLUMNS] - 1);
        level += taps[ROWS].value[i] * line;
        slope += taps[ROWS].slope[i] * line;
        bend += taps[ROWS].bend[i] * line;
    }
    const struct taps *across = &taps[COLUMNS];
    const float x = sum_of(level * across->slope), y = sum_of(slope * across->value);
    const float xx = sum_of(level * across->bend), xy = sum_of(slope * across->slope),
                yy = sum_of(bend * across->value);
    const float xs = steps[COLUMNS][0], xt = steps[COLUMNS][1], ys = steps[ROWS][0], yt = steps[ROWS][1];
    const float sx = xs * xx + ys * xy, sy = xs * xy + ys * yy;
    return (struct sample){sum_of(level * across->value),
                           xs * x + ys * y,
                           xt * x + yt * y,
                           xs * sx + ys * sy,
                           xt * sx + yt * sy,
                           xt * (xt * xx + yt * xy) + yt * (xt * xy + yt * yy),
                           is_inside};
}

/* With the derivatives of a cone's attenuation times the cosine of its ray. */
static inline __attribute__((always_inline)) struct sample
scene_weighed(const struct scene *scene, struct placed_view view, float s, float t) {
    struct sample sample = scene_sample(scene, view, s, t);
    if (scene->fit->per_focal == 0)
        return sample;
    const float squared = (float)(scene->fit->per_focal * scene->fit->per_focal);
    const float cosine = 1 / sqrtf(1 + squared * (s * s + t * t)),
                fall = squared * cosine * cosine * sample.value;
    sample.s = cosine * (sample.s - fall * s);
    sample.t = cosine * (sample.t - fall * t);
    return sample;
}

/* Places along s and t: two pixels apart, or further if there would be over `most`. */
struct lattice {
    int count[2];
    double first[2], step[2];
};
/* Each `serial` moves them by another fraction of a step. */
struct lattice lattice_of(const struct scene *scene, const struct interval span[2], double most, int serial);

static inline float lattice_at(const struct lattice *lattice, int axis, int index) {
    return (float)(lattice->first[axis] + index * lattice->step[axis]);
}

/* Those of `count` things that fall to a part. */
static inline struct range part_of(int count, int part) {
    return (struct range){(int64_t)count * part / PARTS, (int64_t)count * (part + 1) / PARTS};
}

/* A residual that should be zero, and its derivatives. */
struct equation {
    double residual;
    double energy; /* what the residual's square would be if the views were unrelated */
    double globals[GLOBALS];
    int count, keys[MOST_KEYS];
    double shifts[MOST_KEYS][2];
};

static inline void equation_begin(struct equation *equation, double residual, double energy) {
    equation->residual = residual;
    equation->energy = energy;
    equation->globals[CENTER] = equation->globals[ROLL] = equation->globals[TILT] = 0;
    equation->count = 0;
}

/* The residual changes by `along` and `down` for each unit that a key view's place (s, t) moves. */
void equation_depends(struct equation *equation, const struct scene *scene, int key, double s, double t,
                      double along, double down);

/* Sums over equations. */
struct tally {
    double misfit, energy, squared_energy, count;
    double *matrix; /* as in struct evidence; NULL if it is not wanted */
    double score[MOST_UNKNOWNS], diagonal[MOST_UNKNOWNS];
    double scatter[GLOBALS + 2]; /* of the scores' terms; the last two are those of all shifts */
};

void tally_add(struct tally *tally, const struct scene *scene, const struct equation *equation);

struct witness {
    bool (*applies)(const struct fit *fit);
    void (*testify)(const struct scene *scene, int part, struct tally *tally);
    double overlap; /* how many of its equations share the same noise */
    /* It cannot tell shifts from the sample's own movement if they have fewer cycles in a turn than this, for
     * each of the level's pixels from the axis to the rim. */
    double least_harmonic;
};
extern const struct witness opposed_rays, whole_turn, shared_planes, neighbours;

/* pyramid.c */
void pyramid_build(struct fit *fit);
void pyramid_free(struct fit *fit);

/* search.c. Moves the guess near the truth. Returns from 0, if another fits as well or none does, to 1. */
double search_coarsely(struct fit *fit);

/* refine.c. Improves the guess on one level, and adds what that has told to `known`, unless it is NULL.
 * `witnesses` ends with NULL. */
void refine(struct fit *fit, int level, const struct witness *const *witnesses, const struct evidence *before,
            struct evidence *known);

/* evidence.c */
void evidence_add(const struct fit *fit, struct evidence *sum, const struct evidence *more);
/* `shares` are how much of each unknown's curvature is the sample's, and not the noise's. */
void evidence_add_tally(const struct fit *fit, struct evidence *sum, const struct tally *tally,
                        const double *shares, double variance);
/* Takes out all that it says of one pattern in the unknowns. */
void evidence_forget(const struct fit *fit, struct evidence *evidence, const double *pattern);
/* The shifts that come of moving the sample along x, y and z, made orthonormal. They start zeroed. */
#define RIGID_MOTIONS 3
void find_rigid_motions(const struct fit *fit, struct guess motions[RIGID_MOTIONS]);

/* reproject.c. What the views say when they are matched to the projections of a coarse volume. */
void reproject(const struct fit *fit, int level, struct evidence *evidence);

/* neighbours.c. Writes every view's two shifts. Returns the variance that this adds to the keys'. */
double follow_keys(const struct fit *fit, double (*found)[2]);

/* solve.c. The likeliest unknowns. With `rethinks`, it first fits the jitter and the drift to the evidence.
 */
struct guess solve(struct fit *fit, const struct evidence *evidence, bool rethinks);
void solve_errors(struct fit *fit, const struct evidence *evidence);

/* dense.c. Matrices are n by n, and only their lower halves count. */
double dot_product(const double *a, const double *b, int n);
/* Cholesky's, in place. Returns the logarithm of the determinant, or NaN if the matrix is not positive. */
double factor(double *matrix, int n);
/* These divide a vector by the factor, and by its transpose. */
void divide_forward(const double *lower, int n, double *vector);
void divide_backward(const double *lower, int n, double *vector);
