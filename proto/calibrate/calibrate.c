#include "proto/calibrate/calibrate.h"

#include <stdlib.h>

#include "proto/calibrate/fit.h"
#include "proto/plan/flip.h"

#define LEAST_KEYS 8
#define LEAST_COLUMNS 16
#define MOST_REPROJECTIONS 3
#define DEGREES (180 / M_PI)
/* The standard errors at which a confidence is one half: in pixels, and for the roll at the detector's side.
 */
#define CENTER_TOLERANCE 0.4
#define ROLL_TOLERANCE 0.1
#define LEAST_ROLL_TOLERANCE_DEGREES 0.01
#define TILT_TOLERANCE_DEGREES 0.15
#define SHIFT_TOLERANCE 0.25

static const struct witness *const all_witnesses[] = {&opposed_rays, &whole_turn, &shared_planes, &neighbours,
                                                      NULL};

/* From the unknown to its setting. */
static double unit_of(const struct settings *settings, int unknown) {
    return unknown == CENTER ? 1
           : unknown == ROLL ? DEGREES * flip_sign(settings)
                             : DEGREES * (settings->flip & FLIP_ROWS ? -1 : 1);
}

static void begin_fit(struct fit *fit, struct calibration *calibration) {
    const struct miniature *miniature = fit->miniature;
    const struct settings *settings = &miniature->settings;
    const double given[] = {settings->center, settings->detector_roll, settings->axis_tilt};
    const double middle = (double)(settings->columns.first + settings->columns.end - 1) / 2;
    fit->keys = miniature->keys;
    fit->aligns = calibration->of[FOUND_SHIFTS].is_found = settings->align == ALIGN_AUTO;
    fit->unknowns = GLOBALS + (fit->aligns ? 2 * fit->keys : 0);
    fit->is_arc = settings->detector == DETECTOR_ARC;
    fit->per_focal = settings->beam == BEAM_CONE ? settings->pixel_size / settings->source_detector : 0;
    fit->aspect = isnan(settings->pixel_height) ? 1 : settings->pixel_size / settings->pixel_height;
    fit->half_width = (double)range_count(settings->columns) / 2;
    fit->jitter = fit->drift = fit->half_width / 50;
    fit->shift_error = INFINITY;
    for (int i = 0; i < GLOBALS; i++) {
        calibration->of[i].is_found = isnan(given[i]);
        fit->is_free[i] = isnan(given[i]) && (i == CENTER || miniature->pictures.size[ROWS] > 1);
        fit->start[i] = fit->guess.at[i] = !isnan(given[i]) ? given[i] / unit_of(settings, i)
                                           : i == CENTER    ? middle
                                                            : 0;
        fit->errors[i] = INFINITY;
    }
}

/* A tilted turn tells every shift by itself. Without opposed views, the volume alone tells the centre. */
static bool needs_volume(const struct fit *fit) {
    return fit->keys <= MOST_KEYS &&
           (fit->aligns ? !(whole_turn.applies(fit) && fabs(fit->guess.at[TILT]) > 0.15)
                        : fit->is_free[CENTER] && !opposed_rays.applies(fit) && !whole_turn.applies(fit));
}

static double distance_between(const struct fit *fit, const struct guess *a, const struct guess *b) {
    double furthest = fabs(a->at[CENTER] - b->at[CENTER]);
    for (int i = GLOBALS; i < fit->unknowns; i++)
        furthest = fmax(furthest, fabs(a->at[i] - b->at[i]));
    return furthest;
}

/* The volume is linear only near the guess, so it is made anew if that moves far. */
static void refine_coarsest(struct fit *fit, struct evidence *known, struct evidence *volume) {
    const int coarsest = fit->level_count - 1;
    refine(fit, coarsest, all_witnesses, volume, known);
    for (int i = 0; i < MOST_REPROJECTIONS && needs_volume(fit); i++) {
        const struct guess before = fit->guess;
        *volume = (struct evidence){0};
        reproject(fit, (int)max64(0, coarsest - 2), volume);
        refine(fit, coarsest, all_witnesses, volume, known);
        if (distance_between(fit, &before, &fit->guess) < fit->half_width / 25)
            break;
    }
}

/* The errors of coarse levels are partly the same from one to the next. */
static void fade(struct evidence *evidence) {
    for (int i = 0; i < GLOBALS * GLOBALS; i++)
        evidence->matrix[i] /= 2;
    for (int i = 0; i < GLOBALS; i++)
        evidence->vector[i] /= 2;
}

/* Returns the search's trust. */
static double find_unknowns(struct fit *fit) {
    struct evidence *evidence = team_allocate(fit->team, 2, sizeof *evidence);
    if (!evidence)
        return 0;
    if (fit->aligns)
        refine(fit, fit->level_count - 1, (const struct witness *const[]){&neighbours, NULL}, evidence, NULL);
    const double trust = search_coarsely(fit);
    refine_coarsest(fit, &evidence[0], &evidence[1]);
    for (int level = fit->level_count - 2; level >= 0; level--) {
        if (!fit->aligns) /* slow shifts show on the coarse levels alone */
            fade(evidence);
        refine(fit, level, all_witnesses, evidence, evidence);
    }
    solve_errors(fit, evidence);
    free(evidence);
    return trust;
}

static double rounded(double value) {
    return round(value / CALIBRATION_PRECISION) / (1 / CALIBRATION_PRECISION) + 0.0;
}

static double confidence_of(double trust, double error, double tolerance) {
    return rounded(trust / (1 + pow(error / tolerance, 2)));
}

/* The mean shift along the rows is a part of the centre, if that is free. */
static void take_shifts(struct fit *fit, struct miniature *miniature, struct estimate *estimate,
                        double trust) {
    double(*found)[2] = team_allocate(fit->team, (size_t)miniature->count, sizeof *found), mean = 0;
    if (!found)
        return;
    const double variance = follow_keys(fit, found);
    const double limits[] = {fit->half_width / 2, (double)range_count(miniature->rows) / 4};
    for (int view = 0; view < miniature->count && fit->is_free[CENTER]; view++)
        mean += found[view][COLUMNS] / miniature->count;
    fit->guess.at[CENTER] += mean;
    for (int view = 0; view < miniature->count; view++)
        for (int axis = COLUMNS; axis <= ROWS; axis++) {
            const double own = found[view][axis] - (axis == COLUMNS ? mean : 0);
            double *shift = &miniature->shifts[axis * miniature->scan_frames + miniature->views[view].frame];
            const double limit = fmax(limits[axis], fabs(*shift));
            trust *= fabs(*shift + own) <= limit;
            *shift = fmax(-limit, fmin(limit, rounded(*shift + own)));
            estimate->value += own * own / miniature->count;
        }
    estimate->value = sqrt(estimate->value);
    estimate->confidence = confidence_of(trust, sqrt(pow(fit->shift_error, 2) + variance), SHIFT_TOLERANCE);
    free(found);
}

static void take_globals(const struct fit *fit, struct calibration *calibration, double trust) {
    const struct settings *settings = &fit->miniature->settings;
    const double tolerances[] = {
        CENTER_TOLERANCE, fmax(ROLL_TOLERANCE / fit->half_width, LEAST_ROLL_TOLERANCE_DEGREES / DEGREES),
        TILT_TOLERANCE_DEGREES / DEGREES};
    for (int i = 0; i < GLOBALS; i++) {
        struct estimate *estimate = &calibration->of[i];
        double value = fit->guess.at[i];
        estimate->confidence = fit->is_free[i] ? confidence_of(trust, fit->errors[i], tolerances[i]) : 0;
        if (i == CENTER)
            value = fmax((double)settings->columns.first, fmin((double)settings->columns.end - 1, value));
        else if (estimate->confidence < DOUBTFUL_CONFIDENCE &&
                 (trust == 0 || fabs(value) < 3 * fit->errors[i]))
            value = 0; /* a wild guess would do more harm than none */
        estimate->value = rounded(value * unit_of(settings, i));
        if (i == TILT && estimate->value == 0)
            estimate->value = CALIBRATION_PRECISION;
    }
}

bool calibrate(struct calibration *calibration, struct miniature *miniature, struct team *team,
               struct error *error) {
    struct fit fit = {.miniature = miniature, .team = team};
    *calibration = (struct calibration){0};
    begin_fit(&fit, calibration);
    double trust = 0;
    if (fit.keys >= LEAST_KEYS && miniature->pictures.size[COLUMNS] >= LEAST_COLUMNS) {
        pyramid_build(&fit);
        trust = team->has_failed ? 0 : find_unknowns(&fit);
        if (fit.aligns && !team->has_failed)
            take_shifts(&fit, miniature, &calibration->of[FOUND_SHIFTS], trust);
        pyramid_free(&fit);
    }
    take_globals(&fit, calibration, trust);
    return team_is_well(team, error);
}
