/* A whole turn measures each frequency twice, whatever its tilt and its cone. So the back-projection of the
 * frames' slopes along s cancels at every point that all views see, and what is left there is the slices'
 * lack of sharpness. Slopes are local, so the sample may be far wider than the field. */
#include <stdlib.h>

#include "proto/calibrate/fit.h"

#define POINTS 24000
#define ALIGNING_POINTS 6000
#define HASTY_POINTS 480
#define PIXELS_PER_POINT 6.0
/* Views for each of the level's pixels that a point lies from the axis: those wanted, and the fewest. */
#define ENOUGH_VIEWS 3.0
#define LEAST_VIEWS 1.3
/* With less tilt, half of all shifts go unseen here. */
#define ALIGNING_TILT_RAD 0.05

struct point {
    float x, y, z;
    float sum, bend, by_tilt, by_roll;
    float slopes, bends; /* sums of squares */
};

static bool applies(const struct fit *fit) {
    return fit->miniature->is_closed && !fit->is_arc &&
           (fit->is_free[TILT] || fit->guess.at[TILT] != 0 || (fit->per_focal > 0 && !fit->aligns));
}

static bool is_always_seen(const struct scene *anchored, const float margins[2], float radius, float z) {
    static const float ring[][2] = {{1, 0},  {0.71F, 0.71F},   {0, 1},  {-0.71F, 0.71F},
                                    {-1, 0}, {-0.71F, -0.71F}, {0, -1}, {0.71F, -0.71F}};
    const struct placed_view still = scene_mean(anchored);
    for (size_t i = 0; i < COUNT_OF(ring); i++) {
        const struct spot spot = scene_spot(anchored, radius * ring[i][0], radius * ring[i][1], z);
        for (int axis = COLUMNS; axis <= ROWS; axis++) {
            const float at =
                still.origin[axis] + anchored->steps[axis][0] * spot.s + anchored->steps[axis][1] * spot.t;
            if (!(spot.nearness > 0 && at - margins[axis] >= anchored->limits[axis][0] &&
                  at + margins[axis] <= anchored->limits[axis][1]))
                return false;
        }
    }
    return true;
}

/* Each part has a layer of the volume. */
static int place_points(const struct scene *scene, double reach, int all, int part, struct point *points) {
    const struct fit *fit = scene->fit;
    const struct scene anchored =
        scene_of(fit, (int)(scene->level - fit->levels), scene->anchor, scene->anchor);
    const struct interval heights = scene->span[ROWS];
    float margins[2];
    for (int axis = COLUMNS; axis <= ROWS; axis++)
        margins[axis] =
            scene->is_hasty ? 0 : (float)(scene_largest_shift(scene, axis) / scene->level->scale[axis]);
    int count = 0;
    for (int64_t i = part_of(all, part).first; i < part_of(all, part).end; i++) {
        const double radius = reach * sqrt(fmod((double)i * 0.7548776662466927, 1));
        const double angle = 2 * M_PI * fmod((double)i * 0.5698402909980532, 1);
        const double height = heights.low + (heights.high - heights.low) * ((double)i + 0.5) / all;
        if (is_always_seen(&anchored, margins, (float)radius, (float)(height / anchored.tilt_cos)))
            points[count++] = (struct point){(float)(radius * cos(angle)), (float)(radius * sin(angle)),
                                             .z = (float)(height / scene->tilt_cos)};
    }
    return count;
}

/* `moves` is NULL, or takes each point's derivatives by the view's s and t. */
static void add_view(const struct scene *scene, int key, float weight, struct point *points, int count,
                     float (*moves)[2]) {
    const float c = (float)cos(key_angle(scene->fit, key)), s = (float)sin(key_angle(scene->fit, key));
    const struct placed_view view = scene_key(scene, key), mean = scene_mean(scene);
    /* What is round about the axis suits any tilt, and would drown out the rest in a search. */
    const bool drops_mean = scene->is_hasty && scene->fit->is_free[TILT];
    for (int i = 0; i < count; i++) {
        struct point *point = &points[i];
        const float b = point->y * c - point->x * s;
        const struct spot spot = scene_spot(scene, point->x * c + point->y * s, b, point->z);
        struct sample sample = scene_weighed(scene, view, spot.s, spot.t);
        if (drops_mean) {
            const struct sample round = scene_weighed(scene, mean, spot.s, spot.t);
            sample.s -= round.s, sample.ss -= round.ss;
        }
        const float own = weight * spot.nearness * spot.nearness, along = own * sample.ss,
                    down = own * sample.st;
        point->sum += own * sample.s;
        point->bend += along;
        point->by_roll += along * spot.t - down * spot.s - own * sample.t;
        point->by_tilt += down * b * spot.nearness;
        point->slopes += sample.s * sample.s;
        point->bends += sample.ss * sample.ss;
        if (moves)
            moves[i][0] = along, moves[i][1] = down;
    }
}

static void testify(const struct scene *scene, int part, struct tally *tally) {
    const struct fit *fit = scene->fit;
    const struct interval *span = scene->span;
    const double pixel = scene->level->scale[COLUMNS], lean = fabs(sin(scene->anchor->at[TILT]));
    const double edge = fmin(-span[COLUMNS].low, span[COLUMNS].high) - 2 * pixel;
    const double reach = fmin(fmin(edge / hypot(1, edge * fit->per_focal), fit->keys / LEAST_VIEWS * pixel),
                              (span[ROWS].high - span[ROWS].low) / 2 / lean);
    if (!(reach > pixel))
        return;
    const bool aligns = fit->aligns && !scene->is_hasty && lean > ALIGNING_TILT_RAD;
    const double volume = M_PI * pow(reach / pixel, 2) * scene->level->size[ROWS];
    const int all = (int)fmin(volume / PIXELS_PER_POINT + PARTS, scene->is_hasty ? HASTY_POINTS
                                                                 : aligns        ? ALIGNING_POINTS
                                                                                 : POINTS);
    const int stride = aligns ? 1 : (int)fmax(1, fit->keys / fmax(32, ENOUGH_VIEWS * reach / pixel));
    const size_t room = (size_t)all / PARTS + 1;
    struct point *points = team_allocate(fit->team, room, sizeof *points);
    float(*moves)[2] = team_allocate(fit->team, aligns ? room * (size_t)fit->keys : 0, sizeof *moves);
    const int count = points && moves ? place_points(scene, reach, all, part, points) : 0;
    const int last = (fit->keys - 1) / stride * stride;
    for (int key = 0; key <= last && count > 0; key += stride) {
        const double before = key_angle(fit, key > 0 ? key - stride : last - fit->keys),
                     after = key_angle(fit, key < last ? key + stride : fit->keys);
        add_view(scene, key, (float)fmin((after - before) / 2, 3 * 2 * M_PI * stride / fit->keys), points,
                 count, aligns ? moves + (size_t)key * room : NULL);
    }
    /* A point stands for its share of the volume, as guesses with different fields are compared. */
    const double share = scene->is_hasty ? sqrt(volume / all) : 1;
    for (int i = 0; i < count; i++) {
        const struct point *point = &points[i];
        struct equation equation;
        equation_begin(&equation, share * point->sum,
                       pow(share * point->bend, 2) * point->slopes / (point->bends + 1e-30));
        for (int key = 0; aligns && key < fit->keys; key++)
            equation_depends(&equation, scene, key, 0, 0, moves[(size_t)key * room + (size_t)i][0],
                             moves[(size_t)key * room + (size_t)i][1]);
        if (!aligns)
            equation.globals[CENTER] = fit->aligns ? 0 : point->bend * scene->roll_cos;
        equation.globals[ROLL] = point->by_roll;
        equation.globals[TILT] = point->by_tilt * scene->tilt_cos;
        tally_add(tally, scene, &equation);
    }
    free(points);
    free(moves);
}

const struct witness whole_turn = {applies, testify, .overlap = 2};
