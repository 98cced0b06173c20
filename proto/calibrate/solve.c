/* From the evidence to the likeliest unknowns, and their errors. Where the evidence is weak, shifts stay as
 * small as those that it does show. */
#include <stdlib.h>

#include "proto/calibrate/fit.h"

#define ROLL_PRIOR_RAD 0.2
#define TILT_PRIOR_RAD 0.4
#define LEAST_SHIFT 0.01
/* Shifts can pass for a part of a roll or a tilt, and noise hides how large a part. */
#define ALIGNING_CAUTION 2
#define RETHINK_FACTOR 3.0

/* The shifts are a sum of cosines over the key views. Jitter is alike in all, and drift a random walk.
 * Returns the logarithm of the determinant. */
static double add_shift_prior(const struct fit *fit, double *matrix) {
    const int keys = fit->keys, n = fit->unknowns;
    double sums[2 * MOST_KEYS] = {0}, logarithm = 0;
    for (int wave = 0; wave < keys; wave++) {
        const double variance = pow(fit->jitter, 2) + keys * pow(fit->drift / (1 + wave), 2);
        for (int i = 0; i < 2 * keys; i++)
            sums[i] += (wave ? 1 : 0.5) * cos(M_PI * wave * i / keys) / (keys * variance);
        logarithm -= 2 * log(variance);
    }
    for (int i = 0; i < 2 * keys; i++)
        for (int k = i % 2; k <= i; k += 2)
            matrix[(GLOBALS + i) * n + GLOBALS + k] += sums[i / 2 - k / 2] + sums[i / 2 + k / 2 + 1];
    return logarithm;
}

/* Leaves the factor, and the vector divided by it. Returns twice the logarithm of how likely the evidence is,
 * but for a constant; or NaN. */
static double factor_with_priors(const struct fit *fit, const struct evidence *evidence,
                                 struct evidence *out) {
    const int n = fit->unknowns;
    const double widths[] = {2 * fit->half_width, ROLL_PRIOR_RAD, TILT_PRIOR_RAD};
    for (int i = 0; i < n; i++) {
        out->vector[i] = evidence->vector[i];
        for (int k = 0; k <= i; k++)
            out->matrix[i * n + k] = evidence->matrix[i * n + k];
    }
    for (int k = 0; k < GLOBALS; k++) {
        for (int i = 0; i < n && !fit->is_free[k]; i++) {
            double *cell = &out->matrix[i > k ? i * n + k : k * n + i];
            out->vector[i] -= *cell * fit->start[k];
            *cell = 0;
        }
        out->matrix[k * n + k] += 1 / pow(widths[k], 2);
        out->vector[k] = (fit->is_free[k] ? out->vector[k] : 0) + fit->start[k] / pow(widths[k], 2);
    }
    const double logarithm = (fit->aligns ? add_shift_prior(fit, out->matrix) : 0) - factor(out->matrix, n);
    divide_forward(out->matrix, n, out->vector);
    return logarithm + dot_product(out->vector, out->vector, n);
}

static void rethink(struct fit *fit, const struct evidence *evidence, struct evidence *scratch) {
    double best = factor_with_priors(fit, evidence, scratch);
    double *sizes[] = {&fit->jitter, &fit->drift};
    for (int i = 0; i < 2; i++) {
        const double start = *sizes[i];
        for (int way = 1; way >= -1 && *sizes[i] == start; way -= 2)
            for (bool gains = true; gains;) {
                const double kept = *sizes[i];
                *sizes[i] *= pow(RETHINK_FACTOR, way);
                const double likelihood = *sizes[i] < LEAST_SHIFT || *sizes[i] > fit->half_width
                                              ? NAN
                                              : factor_with_priors(fit, evidence, scratch);
                /* The smaller is taken unless the evidence is clear. */
                gains = likelihood > best + way;
                *(gains ? &best : sizes[i]) = gains ? likelihood : kept;
            }
    }
}

struct guess solve(struct fit *fit, const struct evidence *evidence, bool rethinks) {
    struct guess guess = fit->guess;
    struct evidence *scratch = team_allocate(fit->team, 1, sizeof *scratch);
    if (scratch && rethinks && fit->aligns)
        rethink(fit, evidence, scratch);
    if (scratch && isfinite(factor_with_priors(fit, evidence, scratch))) {
        divide_backward(scratch->matrix, fit->unknowns, scratch->vector);
        for (int i = 0; i < fit->unknowns; i++)
            guess.at[i] = i < GLOBALS && !fit->is_free[i] ? guess.at[i] : scratch->vector[i];
    }
    free(scratch);
    return guess;
}

/* Of the sum of the unknowns, with these weights. */
static double variance_along(const struct fit *fit, const double *lower, struct guess way) {
    divide_forward(lower, fit->unknowns, way.at);
    return dot_product(way.at, way.at, fit->unknowns);
}

/* The larger of the two axes'. A view's error is that of its shift and the centre together. */
static double shift_error(const struct fit *fit, const double *lower) {
    struct guess motions[RIGID_MOTIONS] = {0};
    double variances[2] = {0};
    find_rigid_motions(fit, motions);
    for (int i = GLOBALS; i < fit->unknowns; i++) {
        struct guess way = {0};
        way.at[i] = 1;
        for (const struct guess *motion = motions; motion < motions + RIGID_MOTIONS; motion++)
            for (int k = GLOBALS; k < fit->unknowns; k++)
                way.at[k] -= motion->at[i] * motion->at[k];
        for (int k = GLOBALS; k < fit->unknowns && fit->is_free[CENTER]; k += 2)
            way.at[CENTER] += way.at[k];
        variances[(i - GLOBALS) % 2] += variance_along(fit, lower, way) / fit->keys;
    }
    return sqrt(fmax(variances[COLUMNS], fit->levels[0].size[ROWS] > 1 ? variances[ROWS] : 0));
}

void solve_errors(struct fit *fit, const struct evidence *evidence) {
    struct evidence *scratch = team_allocate(fit->team, 1, sizeof *scratch);
    if (scratch && isfinite(factor_with_priors(fit, evidence, scratch))) {
        for (int i = 0; i < GLOBALS; i++) {
            struct guess way = {0};
            way.at[i] = 1;
            fit->errors[i] =
                (fit->aligns ? ALIGNING_CAUTION : 1) * sqrt(variance_along(fit, scratch->matrix, way));
        }
        if (fit->aligns) /* which makes the centre a part of the shifts */
            fit->errors[CENTER] = fit->shift_error = shift_error(fit, scratch->matrix);
    }
    free(scratch);
}
