/* While the sample moves by less than the blur, a view is what its neighbours foretell. That finds jitter in
 * any geometry, and coarse levels find slower jitter than fine ones. Slopes are compared, which a flickering
 * beam does not change. */
#include <stdlib.h>

#include "proto/calibrate/fit.h"

#define STENCIL 5
#define PLACES 1000.0
/* In the level's pixels at the rim: how far the sample should move from one view to the next, and may. */
#define BEST_TRAVEL 1.8
#define MOST_TRAVEL 3.5
#define OVERLAP 3
#define FOLLOWING_STEPS 3

/* A sum of views that is zero if they change smoothly. */
struct stencil {
    struct placed_view views[STENCIL];
    float weights[STENCIL], lifts[STENCIL];
};

/* False if the views are too far apart. The weights' squares add up to one. */
static bool weigh_stencil(const struct scene *scene, const double angles[STENCIL], struct stencil *stencil) {
    double weights[STENCIL], low = INFINITY, high = -INFINITY;
    for (int i = 0; i < STENCIL; i++) {
        weights[i] = 1;
        for (int k = 0; k < STENCIL; k++)
            weights[i] /= k == i ? 1 : angles[i] - angles[k] + (i > k ? 1e-9 : -1e-9);
        stencil->lifts[i] = (float)(scene->fit->miniature->rise * (angles[STENCIL / 2] - angles[i]));
        low = fmin(low, angles[i]), high = fmax(high, angles[i]);
    }
    for (int i = 0; i < STENCIL; i++)
        stencil->weights[i] = (float)(weights[i] / sqrt(dot_product(weights, weights, STENCIL)));
    return scene_travel(scene, high - low) < (STENCIL - 1) * MOST_TRAVEL;
}

/* Leaves each view's sample, times its weight, in `samples`. False if one is outside. */
static bool sample_stencil(const struct scene *scene, const struct stencil *stencil, float s, float t,
                           struct sample samples[STENCIL], float residuals[2]) {
    residuals[COLUMNS] = residuals[ROWS] = 0;
    for (int i = 0; i < STENCIL; i++) {
        const struct sample own = scene_sample(scene, stencil->views[i], s, t + stencil->lifts[i]);
        const float weight = stencil->weights[i];
        if (!own.is_inside)
            return false;
        samples[i] = (struct sample){.ss = weight * own.ss, .st = weight * own.st, .tt = weight * own.tt};
        residuals[COLUMNS] += weight * own.s;
        residuals[ROWS] += weight * own.t;
    }
    return true;
}

static void compare(const struct scene *scene, int first, int stride, int part, struct tally *tally) {
    struct stencil stencil;
    double angles[STENCIL];
    for (int i = 0; i < STENCIL; i++) {
        angles[i] = key_angle(scene->fit, first + i * stride);
        stencil.views[i] = scene_key(scene, first + i * stride);
    }
    if (!weigh_stencil(scene, angles, &stencil))
        return;
    const struct lattice lattice = lattice_of(scene, scene->span, PLACES, first);
    const struct range places = part_of(lattice.count[COLUMNS] * lattice.count[ROWS], part);
    for (int place = (int)places.first; place < places.end; place++) {
        struct sample samples[STENCIL];
        float residuals[2];
        const bool is_inside =
            sample_stencil(scene, &stencil, lattice_at(&lattice, COLUMNS, place % lattice.count[COLUMNS]),
                           lattice_at(&lattice, ROWS, place / lattice.count[COLUMNS]), samples, residuals);
        for (int axis = COLUMNS; is_inside && axis <= ROWS; axis++) {
            struct equation equation;
            equation_begin(&equation, residuals[axis], 0);
            for (int i = 0; i < STENCIL; i++)
                equation_depends(&equation, scene, first + i * stride, 0, 0,
                                 axis ? samples[i].st : samples[i].ss, axis ? samples[i].tt : samples[i].st);
            equation.globals[CENTER] = 0;
            tally_add(tally, scene, &equation);
        }
    }
}

static bool applies(const struct fit *fit) {
    return fit->aligns;
}

/* Wide strides miss jitter of their own period, so next neighbours are always compared too. */
static void testify(const struct scene *scene, int part, struct tally *tally) {
    const struct fit *fit = scene->fit;
    const double travel = scene_travel(scene, key_angle(fit, fit->keys - 1) / (fit->keys - 1));
    const int widest = (int)fmax(1, fmin(round(BEST_TRAVEL / travel), fit->keys / (2.0 * STENCIL)));
    for (int stride = widest; stride > 0; stride = stride > 1 ? 1 : 0)
        for (int first = 0; first < fit->keys - (fit->miniature->is_closed ? 0 : (STENCIL - 1) * stride);
             first++)
            compare(scene, first, stride, part, tally);
}

const struct witness neighbours = {applies, testify, OVERLAP, .least_harmonic = 0.6};

struct following {
    const struct fit *fit;
    double (*found)[2], *variances;
};

/* A view's two shifts, with the lower half of the inverse of their covariance. */
struct belief {
    double shift[2], matrix[4];
};

/* The last of the stencil's views is moved to match the others. */
static struct belief match(const struct scene *scene, struct stencil *stencil, int view,
                           struct belief before) {
    const struct lattice lattice = lattice_of(scene, scene->span, PLACES, view);
    const double c = scene->roll_cos, s = scene->roll_sin;
    struct belief belief = before;
    for (int step = 0; step < FOLLOWING_STEPS; step++) {
        double matrix[4] = {0}, score[2] = {0}, misfit = 1e-30, count = 0;
        stencil->views[STENCIL - 1] = scene_place(scene, view, belief.shift);
        for (int y = 0; y < lattice.count[ROWS]; y++)
            for (int x = 0; x < lattice.count[COLUMNS]; x++) {
                struct sample samples[STENCIL], *own = &samples[STENCIL - 1];
                float residuals[2];
                const bool is_inside = sample_stencil(scene, stencil, lattice_at(&lattice, COLUMNS, x),
                                                      lattice_at(&lattice, ROWS, y), samples, residuals);
                for (int axis = COLUMNS; is_inside && axis <= ROWS; axis++) {
                    const double residual = residuals[axis], along = axis ? own->st : own->ss,
                                 down = axis ? own->tt : own->st;
                    const double by[] = {along * c + down * s, (down * c - along * s) / scene->fit->aspect};
                    matrix[0] += by[0] * by[0], matrix[2] += by[0] * by[1], matrix[3] += by[1] * by[1];
                    score[0] += by[0] * residual, score[1] += by[1] * residual;
                    misfit += residual * residual, count++;
                }
            }
        const double trust = count / (OVERLAP * misfit);
        const double off[] = {belief.shift[0] - before.shift[0], belief.shift[1] - before.shift[1]};
        double move[] = {trust * score[0] + before.matrix[0] * off[0] + before.matrix[2] * off[1],
                         trust * score[1] + before.matrix[2] * off[0] + before.matrix[3] * off[1]};
        for (int i = 0; i < 4; i++)
            matrix[i] = belief.matrix[i] = before.matrix[i] + trust * matrix[i];
        if (isnan(factor(matrix, 2)))
            return before;
        divide_forward(matrix, 2, move);
        divide_backward(matrix, 2, move);
        belief.shift[0] -= move[0], belief.shift[1] -= move[1];
        if (hypot(move[0], move[1]) < 0.01 * scene->level->scale[COLUMNS])
            break;
    }
    return belief;
}

static void follow(void *job, int index) {
    const struct following *following = job;
    const struct fit *fit = following->fit;
    const int view = fit->keys + index;
    double angles[STENCIL] = {[STENCIL - 1] = fit->miniature->views[view].angle_rad};
    const int before = key_before(fit, angles[STENCIL - 1]);
    const int first =
        fit->miniature->is_closed ? before - 1 : (int)clamp64(before - 1, 0, fit->keys - (STENCIL - 1));
    /* A view that repeats a key's angle may have drifted far from it. */
    const double certainty = 1 / (2 * pow(fit->jitter, 2) + pow(fit->drift, 2));
    const double *start = following->found[key_within(fit, before)];
    struct belief belief = {{start[COLUMNS], start[ROWS]}, {certainty, 0, 0, certainty}};
    for (int level = fit->level_count - 1; level >= 0; level--) {
        const struct scene scene = scene_of(fit, level, &fit->guess, &fit->guess);
        struct stencil stencil;
        for (int i = 0; i < STENCIL - 1; i++) {
            angles[i] = key_angle(fit, first + i);
            stencil.views[i] = scene_key(&scene, first + i);
        }
        if (weigh_stencil(&scene, angles, &stencil))
            belief = match(&scene, &stencil, view, belief);
    }
    following->found[view][COLUMNS] = belief.shift[COLUMNS];
    following->found[view][ROWS] = belief.shift[ROWS];
    following->variances[index] =
        1 / fmin(belief.matrix[0], belief.matrix[fit->levels[0].size[ROWS] > 1 ? 3 : 0]);
}

double follow_keys(const struct fit *fit, double (*found)[2]) {
    const int count = fit->miniature->count, others = count - fit->keys;
    struct following following = {fit, found, team_allocate(fit->team, (size_t)others, sizeof(double))};
    for (int key = 0; key < fit->keys; key++)
        for (int axis = COLUMNS; axis <= ROWS; axis++)
            found[key][axis] = fit->guess.at[GLOBALS + 2 * key + axis];
    team_run(fit->team, others, follow, &following);
    double variance = 0;
    for (int i = 0; following.variances && i < others; i++)
        variance += following.variances[i] / count;
    free(following.variances);
    return variance;
}
