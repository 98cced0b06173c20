/* A plane that holds the rays of two views shows as a line in each. The slope of the sums along such lines is
 * the same in both (Grangeat's relation), unless the sample overhangs. In an upright parallel beam, that says
 * that each row keeps its mass. It needs no opposed views. */
#include "proto/calibrate/fit.h"

#define SAMPLES 3e6
#define HASTY_SAMPLES 6e4
#define FEW_VIEWS 48
#define HASTY_VIEWS 12
#define TILT_NUDGE 1e-4

static const double apart_degrees[] = {25, 60, 110};

/* t = height + rise * s. Its sum is multiplied by `gain`. */
struct line {
    double height, rise, gain;
};

struct line_sums {
    double slope, bend, moment; /* the last is the bend's, about the axis */
    bool is_inside;
};

static bool applies(const struct fit *fit) {
    return fit->levels[0].size[ROWS] > 1 && !fit->is_arc &&
           (fit->aligns || (!fit->miniature->is_closed && (fit->is_free[ROLL] || fit->is_free[TILT])));
}

/* For the plane through both sources that cuts the axis at z, counted from midway between the views. */
static void find_lines(const struct fit *fit, double apart, double tilt, double z, struct line lines[2]) {
    const double lean = sin(tilt), stand = cos(tilt), c = cos(apart / 2), s = sin(apart / 2);
    const double lift = fit->miniature->rise * apart / 2, above[] = {z + lift, z - lift};
    /* From the sources to that point, the ways are (s stand, c stand, up[0]) and (-s stand, c stand, up[1]).
     */
    const double up[] = {above[0] * fit->per_focal - lean, above[1] * fit->per_focal - lean};
    const double normal[] = {c * (up[1] - up[0]), -s * (up[0] + up[1]), 2 * s * c * stand};
    const double squared = dot_product(normal, normal, 3);
    for (int i = 0, sign = -1; i < 2; i++, sign = 1) {
        const double along = normal[0] * c + sign * normal[1] * s,
                     depth = normal[1] * c - sign * normal[0] * s;
        const double down = normal[2] * stand + depth * lean;
        lines[i] = (struct line){normal[2] * above[i] / down, -along / down, squared / (down * down)};
    }
}

static struct line_sums sum_along(const struct scene *scene, int key, struct line line) {
    const struct placed_view view = scene_key(scene, key);
    const int width = scene->level->size[COLUMNS], count = (width + 1) / 2;
    const double per_s = scene->steps[COLUMNS][0] + scene->steps[COLUMNS][1] * line.rise;
    const double first = (-0.5 - view.origin[COLUMNS] - scene->steps[COLUMNS][1] * line.height) / per_s;
    const double step = width / per_s / count;
    struct line_sums sums = {.is_inside = per_s > 0};
    for (int end = 0; end < 2; end++) {
        const double s = first + end * count * step;
        const double row = view.origin[ROWS] + scene->steps[ROWS][0] * s +
                           scene->steps[ROWS][1] * (line.height + line.rise * s);
        sums.is_inside &= row >= scene->limits[ROWS][0] && row <= scene->limits[ROWS][1];
    }
    for (int i = 0; sums.is_inside && i < count; i++) {
        const double s = first + (i + 0.5) * step;
        const struct sample sample =
            scene_weighed(scene, view, (float)s, (float)(line.height + line.rise * s));
        sums.slope += step * line.gain * sample.t;
        sums.bend += step * line.gain * sample.tt;
        sums.moment += step * line.gain * sample.tt * s;
    }
    return sums;
}

static void compare(const struct scene *scene, const int keys[2], double height, struct tally *tally) {
    const struct fit *fit = scene->fit;
    const double apart = key_angle(fit, keys[1]) - key_angle(fit, keys[0]), tilt = scene->guess->at[TILT];
    struct line lines[2], nudged[2];
    struct line_sums sums[2];
    find_lines(fit, apart, tilt, height / scene->tilt_cos, lines);
    for (int i = 0; i < 2; i++)
        if (!(sums[i] = sum_along(scene, keys[i], lines[i])).is_inside)
            return;
    find_lines(fit, apart, tilt + TILT_NUDGE, height / cos(tilt + TILT_NUDGE), nudged);
    struct equation equation;
    equation_begin(&equation, sums[0].slope - sums[1].slope, pow(sums[0].slope, 2) + pow(sums[1].slope, 2));
    for (int i = 0, sign = 1; i < 2; i++, sign = -1) {
        const double bend = sign * (sums[0].bend + sums[1].bend) / 2, moment = sign * sums[i].moment;
        equation_depends(&equation, scene, keys[i], 0, lines[i].height, -lines[i].rise * bend, bend);
        equation.globals[ROLL] -= (1 + pow(lines[i].rise, 2)) * moment;
        equation.globals[TILT] +=
            (bend * (nudged[i].height - lines[i].height) + moment * (nudged[i].rise - lines[i].rise)) /
            TILT_NUDGE;
    }
    tally_add(tally, scene, &equation);
}

static void testify(const struct scene *scene, int part, struct tally *tally) {
    const struct fit *fit = scene->fit;
    const int views = (int)min64(fit->keys, scene->is_hasty ? HASTY_VIEWS
                                            : fit->aligns   ? MOST_KEYS
                                                            : FEW_VIEWS);
    const int pairs = views * (int)COUNT_OF(apart_degrees);
    const double most = (scene->is_hasty ? HASTY_SAMPLES : SAMPLES) / pairs / scene->level->size[COLUMNS];
    const struct interval heights = scene->span[ROWS];
    const int lines = (int)fmax(1, fmin(most, scene->level->size[ROWS] / 2.0));
    for (int pair = 0; pair < pairs; pair++) {
        const int key = pair % views * fit->keys / views;
        const double apart = apart_degrees[pair / views] * M_PI / 180, wanted = key_angle(fit, key) + apart;
        const int other = key_before(fit, wanted);
        if (wanted - key_angle(fit, other) > apart / 3)
            continue;
        for (int i = 0; i < lines; i++) {
            const double share = (i + fmod(pair * GOLDEN, 1)) / lines;
            if ((int)(share * PARTS) == part)
                compare(scene, (int[]){key, other}, heights.low + share * (heights.high - heights.low),
                        tally);
        }
    }
}

const struct witness shared_planes = {applies, testify, .overlap = 6};
