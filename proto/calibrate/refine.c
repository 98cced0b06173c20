/* Hears the witnesses on one level, weighs them, and steps towards what suits them all. */
#include <stdlib.h>
#include <string.h>

#include "proto/calibrate/fit.h"

#define MOST_WITNESSES 4
#define MOST_STEPS 8
/* In the level's pixels. */
#define LONGEST_STEP 1.5
#define NEAR_STEP 0.3
#define LAST_STEP 0.02
#define NUDGE 0.3
/* A smaller share of the curvature may be chance. */
#define LEAST_SHARE 0.1
/* Errors that last for such an angle would pass for drift. */
#define SLOW_RAD 0.35
#define KINDS (GLOBALS + 2)

struct hearing {
    struct scene scene;
    const struct witness *witness;
    struct tally parts[PARTS];
};

/* What is kept of a witness from step to step. */
struct testimony {
    struct tally sum;
    double shares[MOST_UNKNOWNS];
    double matrix[MOST_UNKNOWNS * MOST_UNKNOWNS];
};

struct refining {
    struct fit *fit;
    int level;
    struct guess anchor, last_step;
    struct hearing hearing;
    struct testimony testimonies[MOST_WITNESSES];
    struct evidence evidence, own;
    double matrices[PARTS][MOST_UNKNOWNS * MOST_UNKNOWNS];
};

static int kind_of(int unknown) {
    return unknown < GLOBALS ? unknown : GLOBALS + (unknown - GLOBALS) % 2;
}

static bool is_free(const struct fit *fit, int kind) {
    return kind < GLOBALS ? fit->is_free[kind] : fit->aligns;
}

/* By how many of the level's pixels a unit of an unknown moves the picture. */
static double lever_of(const struct refining *refining, int kind) {
    const struct pictures *level = &refining->fit->levels[refining->level];
    if (kind != ROLL && kind != TILT)
        return 1 / level->scale[kind == GLOBALS + ROWS ? ROWS : COLUMNS];
    return fmax(0.6 * refining->fit->half_width * refining->fit->aspect / level->scale[ROWS],
                0.3 * level->size[ROWS] * level->scale[ROWS] / level->scale[COLUMNS]);
}

static void hear_part(void *job, int part) {
    struct hearing *hearing = job;
    hearing->witness->testify(&hearing->scene, part, &hearing->parts[part]);
}

/* The sum has a matrix if one is given. */
static struct tally hear(struct refining *refining, const struct witness *witness, const struct guess *guess,
                         double *matrix) {
    const struct fit *fit = refining->fit;
    const size_t cells = matrix ? (size_t)fit->unknowns * (size_t)fit->unknowns : 0;
    struct hearing *hearing = &refining->hearing;
    hearing->scene = scene_of(fit, refining->level, guess, &refining->anchor);
    hearing->witness = witness;
    for (int part = 0; part < PARTS; part++)
        hearing->parts[part] = (struct tally){
            .matrix = matrix ? memset(refining->matrices[part], 0, cells * sizeof(double)) : NULL};
    team_run(fit->team, PARTS, hear_part, hearing);
    struct tally sum = {.matrix = matrix};
    for (const struct tally *part = hearing->parts; part < hearing->parts + PARTS; part++) {
        sum.count += part->count, sum.misfit += part->misfit;
        for (int i = 0; i < KINDS; i++)
            sum.scatter[i] += part->scatter[i];
        for (int i = 0; i < fit->unknowns; i++)
            sum.score[i] += part->score[i], sum.diagonal[i] += part->diagonal[i];
        for (size_t i = 0; i < cells; i++)
            matrix[i] = part->matrix[i] + (part > hearing->parts ? matrix[i] : 0);
    }
    return sum;
}

/* Of a residual, by the latest hearing: from the residuals themselves, or from how the parts disagree if that
 * is more. Once the guess has settled, it also counts against a witness that it wants another. */
static double variance_of(const struct refining *refining, const struct tally *sum, bool has_settled) {
    const struct fit *fit = refining->fit;
    const struct hearing *hearing = &refining->hearing;
    double disagreement[KINDS] = {0}, slow_disagreement[KINDS] = {0}, weight[KINDS] = {0};
    const int run = (int)fmax(1, fit->keys * SLOW_RAD / key_angle(fit, fit->keys - 1));
    for (const struct tally *part = hearing->parts; part < hearing->parts + PARTS; part++) {
        double runs[KINDS] = {0};
        for (int i = 0; i < fit->unknowns; i++) {
            const int kind = kind_of(i);
            const bool may_wish = sum->diagonal[i] > 0 && !(has_settled && i < GLOBALS);
            const double own =
                part->score[i] - (may_wish ? sum->score[i] * part->diagonal[i] / sum->diagonal[i] : 0);
            disagreement[kind] += own * own;
            weight[kind] += part->diagonal[i];
            runs[kind] += own;
            if (i >= GLOBALS && (i - GLOBALS) / 2 % run == run - 1) {
                slow_disagreement[kind] += runs[kind] * runs[kind];
                runs[kind] = 0;
            }
        }
    }
    double variance = 1e-18 + hearing->witness->overlap * sum->misfit / sum->count;
    for (int kind = 0; kind < KINDS; kind++)
        if (is_free(fit, kind) && weight[kind] > 0)
            variance =
                fmax(variance, fmax(hearing->witness->overlap * sum->scatter[kind],
                                    fmax(disagreement[kind], slow_disagreement[kind]) * PARTS / (PARTS - 1)) /
                                   weight[kind]);
    return variance;
}

/* Noise has slopes too, and so seems to pin the unknowns down. A nudge shows how much truly does. */
static double true_share(struct refining *refining, const struct witness *witness, const struct tally *sum,
                         int kind) {
    const struct fit *fit = refining->fit;
    const ptrdiff_t n = fit->unknowns;
    struct guess nudged = fit->guess;
    double nudge[MOST_UNKNOWNS] = {0}, foretold = 0, found = 0;
    for (int i = 0; i < n; i++)
        if (kind_of(i) == kind) {
            nudge[i] = (fmod(i * i * GOLDEN, 1) < 0.5 ? NUDGE : -NUDGE) / lever_of(refining, kind);
            nudged.at[i] += nudge[i];
        }
    for (int i = 0; i < n; i++)
        foretold +=
            nudge[i] * (2 * dot_product(sum->matrix + i * n, nudge, i) + sum->matrix[i * n + i] * nudge[i]);
    if (!(foretold > 0))
        return 0;
    const struct tally other = hear(refining, witness, &nudged, NULL);
    for (int i = 0; i < n; i++)
        found += nudge[i] * (other.score[i] - sum->score[i]);
    return found < LEAST_SHARE * foretold ? 0 : fmin(1, found / foretold);
}

static void find_shares(struct refining *refining, const struct witness *witness,
                        struct testimony *testimony) {
    const struct fit *fit = refining->fit;
    double shares[KINDS];
    for (int kind = KINDS - 1; kind >= 0; kind--)
        shares[kind] = kind == CENTER && fit->aligns ? shares[GLOBALS + COLUMNS]
                       : is_free(fit, kind)          ? true_share(refining, witness, &testimony->sum, kind)
                                                     : 0;
    for (int i = 0; i < fit->unknowns; i++)
        testimony->shares[i] = shares[kind_of(i)];
}

static void add_testimony(struct refining *refining, const struct witness *witness, const struct tally *sum,
                          const double *shares, double variance) {
    const struct fit *fit = refining->fit;
    const double span = key_angle(fit, fit->keys - 1) * fit->keys / (fit->keys - 1);
    const double waves =
        witness->least_harmonic * fit->levels[refining->level].size[COLUMNS] / 2 * span / M_PI;
    struct evidence *own = memset(&refining->own, 0, sizeof refining->own);
    evidence_add_tally(fit, own, sum, shares, variance);
    for (int wave = 0; wave < fmin(waves, fit->keys); wave++)
        for (int axis = COLUMNS; axis <= ROWS; axis++) {
            struct guess pattern = {0};
            for (int key = 0; key < fit->keys; key++)
                pattern.at[GLOBALS + 2 * key + axis] =
                    cos(M_PI * wave * (key_angle(fit, key) / span + 0.5 / fit->keys));
            evidence_forget(fit, own, pattern.at);
        }
    evidence_add(fit, &refining->evidence, own);
}

/* In a parallel beam, whatever seems to tell of them is an error. */
static void forget_rigid_motions(const struct fit *fit, struct evidence *evidence) {
    struct guess motions[RIGID_MOTIONS] = {0};
    find_rigid_motions(fit, motions);
    for (int i = 0; i < RIGID_MOTIONS; i++)
        evidence_forget(fit, evidence, motions[i].at);
}

/* Returns the length of the step. */
static double step_towards(struct refining *refining, const struct guess *goal) {
    struct fit *fit = refining->fit;
    struct guess step;
    for (int i = 0; i < fit->unknowns; i++)
        step.at[i] = (goal->at[i] - fit->guess.at[i]) * lever_of(refining, kind_of(i)) /
                     sqrt(i < GLOBALS ? 1 : fit->keys);
    const double squares = dot_product(step.at, step.at, fit->unknowns);
    const bool turns_back = dot_product(step.at, refining->last_step.at, fit->unknowns) < -squares / 2;
    const double share = fmin(turns_back ? 0.5 : 1, LONGEST_STEP / sqrt(squares));
    refining->last_step = step;
    for (int i = 0; i < fit->unknowns && isfinite(squares); i++)
        fit->guess.at[i] += share * (goal->at[i] - fit->guess.at[i]);
    for (int i = ROLL; i <= TILT; i++) {
        const double limit = (i == ROLL ? MAX_ROLL_DEGREES : MAX_TILT_DEGREES) * M_PI / 180;
        fit->guess.at[i] = fmax(-limit, fmin(limit, fit->guess.at[i]));
    }
    return sqrt(squares);
}

void refine(struct fit *fit, int level, const struct witness *const *witnesses, const struct evidence *before,
            struct evidence *known) {
    struct refining *refining = team_allocate(fit->team, 1, sizeof *refining);
    if (!refining)
        return;
    refining->fit = fit;
    refining->level = level;
    struct evidence *evidence = &refining->evidence;
    double moved = level == fit->level_count - 1 ? INFINITY : 0;
    bool has_shares = false;
    for (int step = 0; step < MOST_STEPS && !(has_shares && moved < LAST_STEP); step++) {
        const bool is_near = moved < NEAR_STEP || step >= MOST_STEPS - 2, is_new = !has_shares || !is_near;
        if (is_new)
            refining->anchor = fit->guess;
        *evidence = *before;
        for (int i = 0; witnesses[i]; i++) {
            struct testimony *testimony = &refining->testimonies[i];
            if (!witnesses[i]->applies(fit))
                continue;
            testimony->sum = hear(refining, witnesses[i], &fit->guess, is_new ? testimony->matrix : NULL);
            testimony->sum.matrix = testimony->matrix;
            if (testimony->sum.count == 0)
                continue;
            const double variance = variance_of(refining, &testimony->sum, !is_new);
            if (is_new && is_near)
                find_shares(refining, witnesses[i], testimony);
            add_testimony(refining, witnesses[i], &testimony->sum, is_near ? testimony->shares : NULL,
                          variance);
        }
        if (fit->aligns && fit->per_focal == 0)
            forget_rigid_motions(fit, evidence);
        has_shares = is_near;
        const struct guess goal = solve(fit, evidence, is_new);
        moved = step_towards(refining, &goal);
    }
    if (known)
        *known = *evidence;
    free(refining);
}
