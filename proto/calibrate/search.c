/* Tries all centres, rolls and tilts on a coarse level, and looks closer until one guess stands out. */
#include <stdlib.h>

#include "proto/calibrate/fit.h"

/* From one trial to the next, in the level's pixels: at the axis, and at the rim. */
#define CENTER_STEP 0.7
#define ROLL_STEP 1.0
#define TILT_STEP 1.4
#define WIDE_ROLL_STEPS 12
#define NARROW_ROLL_STEPS 2
#define MOST_TRIALS 12000
#define MOST_TILTS 201
/* A whole turn is dear to hear, so finer levels try only the guesses about a few of the best. */
#define FAVOURITES 16
#define CLOSER_LEVELS 2
#define RIVAL_STEPS 4
/* Matches better than this differ by their pixel grids more than by their merit. */
#define BEST_LIKENESS 0.995
/* The best of many chance matches stands out by about this much. */
#define CHANCE_DISTINCTNESS 0.3
#define POOR_MERIT 0.15
/* A match that stands out with this likeness ends the search. */
#define GOOD_LIKENESS 0.5

struct trial {
    double at[GLOBALS];
    double likeness, energy;
    double wholeness; /* a match of a small part of the sample counts for less */
    double trust;     /* of the best alone */
};

struct searching {
    const struct fit *fit;
    const struct witness *witness;
    int level, count;
    struct trial trials[MOST_TRIALS];
};

static double merit_of(const struct trial *trial) {
    return trial->likeness > 0 && trial->wholeness > 0 ? atanh(trial->likeness) * trial->wholeness : 0;
}

/* The planes say next to nothing of the centre, and opposed rays nothing of the tilt. */
static bool varies(const struct searching *searching, int unknown) {
    return searching->fit->is_free[unknown] && searching->witness != (unknown == CENTER ? &shared_planes
                                                                      : unknown == TILT ? &opposed_rays
                                                                                        : NULL);
}

/* On a low detector, a large tilt leaves only points near the axis that all views see. */
static double step_of(const struct searching *searching, int unknown, double tilt) {
    const struct fit *fit = searching->fit;
    const double *scale = fit->levels[searching->level].scale;
    const double pixel = fmin(scale[ROWS] / fit->aspect, 2 * scale[COLUMNS]);
    const double half_height = (double)range_count(fit->miniature->rows) / 2 / fit->aspect;
    if (unknown == ROLL)
        return ROLL_STEP * pixel / fit->half_width * (searching->witness == &opposed_rays ? 1 : 2);
    return unknown == CENTER
               ? CENTER_STEP * scale[COLUMNS]
               : TILT_STEP * pixel / fmin(fit->half_width, half_height / fabs(sin(tilt))) / sqrt(cos(tilt));
}

static void try_guess(void *job, int index) {
    struct searching *searching = job;
    struct trial *trial = &searching->trials[index];
    struct guess guess = searching->fit->guess;
    for (int i = 0; i < GLOBALS; i++)
        guess.at[i] = trial->at[i];
    struct scene scene = scene_of(searching->fit, searching->level, &guess, &guess);
    struct tally tally = {0};
    scene.is_hasty = true;
    for (int part = 0; part < PARTS; part++)
        searching->witness->testify(&scene, part, &tally);
    const double chance = 1 / sqrt(1 + pow(tally.energy, 2) / tally.squared_energy);
    trial->energy = tally.energy;
    trial->likeness =
        tally.energy > 1e-12 ? fmin(BEST_LIKENESS, 1 - tally.misfit / tally.energy) - chance : 0;
}

static struct trial *best_trial(struct searching *searching) {
    struct trial *best = searching->trials;
    for (int i = 1; i < searching->count; i++)
        best = merit_of(&searching->trials[i]) > merit_of(best) ? &searching->trials[i] : best;
    return best;
}

static struct trial judged(struct trial best, double rival) {
    const double top = merit_of(&best), alone = (1 - rival / top) / CHANCE_DISTINCTNESS - 1;
    best.trust = top > 0 ? fmax(0, fmin(1, fmin(alone, top / POOR_MERIT - 1))) : 0;
    return best;
}

/* Of the best trial at each centre, beyond the peak. */
static double rival_center(const struct searching *searching, int centers, int peak) {
    double merits[MOST_TRIALS] = {0}, rival = 0;
    for (int i = 0, each = searching->count / centers; i < searching->count; i++)
        merits[i / each] = fmax(merits[i / each], merit_of(&searching->trials[i]));
    for (int way = -1; way <= 1; way += 2) {
        int at = peak;
        while (at + way >= 0 && at + way < centers &&
               (merits[at] > 0.6 * merits[peak] || merits[at + way] < merits[at]))
            at += way;
        for (at += way; at >= 0 && at < centers; at += way)
            rival = fmax(rival, merits[at]);
    }
    return rival;
}

static int list_tilts(const struct searching *searching, double tilts[MOST_TILTS]) {
    int count = 1;
    tilts[0] = varies(searching, TILT) ? 0 : searching->fit->guess.at[TILT];
    for (double tilt = 0; varies(searching, TILT) && count < MOST_TILTS; count += 2) {
        tilt += step_of(searching, TILT, tilt);
        if (tilt > MAX_TILT_DEGREES * M_PI / 180)
            break;
        tilts[count] = tilt, tilts[count + 1] = -tilt;
    }
    return count;
}

/* A whole turn has a field of its own at each tilt. In a full turn, a small part may be an offset axis. */
static void weigh_wholeness(struct searching *searching, int tilts) {
    const struct miniature *miniature = searching->fit->miniature;
    const int fields = searching->witness == &whole_turn ? tilts : 1;
    double most[MOST_TILTS] = {0};
    for (int i = 0; i < searching->count; i++)
        most[i % fields] = fmax(most[i % fields], searching->trials[i].energy);
    for (int i = 0; i < searching->count; i++)
        searching->trials[i].wholeness = pow(searching->trials[i].energy / most[i % fields],
                                             miniature->is_closed || miniature->rise != 0 ? 0.15 : 0.4);
}

static struct trial search_all(struct searching *searching, int level, int roll_steps) {
    const struct fit *fit = searching->fit;
    searching->level = level;
    const double center_step = step_of(searching, CENTER, 0), roll_step = step_of(searching, ROLL, 0);
    double tilts[MOST_TILTS];
    const int centers =
        varies(searching, CENTER) ? (int)((fit->levels[level].size[COLUMNS] - 6) / CENTER_STEP) : 1;
    const int reach =
        varies(searching, ROLL) ? (int)fmin(roll_steps, MAX_ROLL_DEGREES * M_PI / 180 / roll_step) : 0;
    const int tilt_count = list_tilts(searching, tilts), each = (2 * reach + 1) * tilt_count;
    searching->count = 0;
    if (centers * each > MOST_TRIALS)
        return (struct trial){0};
    for (int center = 0; center < centers; center++)
        for (int roll = -reach; roll <= reach; roll++)
            for (int tilt = 0; tilt < tilt_count; tilt++)
                searching->trials[searching->count++] = (struct trial){
                    .at = {fit->guess.at[CENTER] + (center - (centers - 1) / 2.0) * center_step,
                           fit->guess.at[ROLL] + roll * roll_step, tilts[tilt]}};
    team_run(fit->team, searching->count, try_guess, searching);
    weigh_wholeness(searching, tilt_count);
    const struct trial *best = best_trial(searching);
    return judged(*best, rival_center(searching, centers, (int)(best - searching->trials) / each));
}

static bool is_near(const struct searching *searching, const struct trial *a, const struct trial *b,
                    double steps) {
    return fabs(a->at[CENTER] - b->at[CENTER]) < steps * step_of(searching, CENTER, 0) &&
           fabs(a->at[TILT] - b->at[TILT]) < steps * step_of(searching, TILT, b->at[TILT]);
}

/* Clears the trials next to the best, which it returns. */
static struct trial take_best(struct searching *searching) {
    const struct trial best = *best_trial(searching);
    for (struct trial *trial = searching->trials; trial < searching->trials + searching->count; trial++)
        if (is_near(searching, trial, &best, 1.5))
            trial->likeness = 0;
    return best;
}

/* Tries the neighbours of the latest trials' best, on the next level. */
static struct trial search_closer(struct searching *searching) {
    struct trial favourites[FAVOURITES];
    for (int i = 0; i < FAVOURITES; i++)
        favourites[i] = take_best(searching);
    searching->level--;
    searching->count = 0;
    for (int i = 0; i < FAVOURITES && merit_of(&favourites[i]) > 0; i++)
        for (int neighbour = 0; neighbour < 27; neighbour++) {
            struct trial trial = favourites[i];
            bool is_new = true;
            for (int k = 0, rest = neighbour; k < GLOBALS; k++, rest /= 3) {
                trial.at[k] += (rest % 3 - 1) * step_of(searching, k, trial.at[TILT]);
                is_new &= rest % 3 == 1 || varies(searching, k);
            }
            if (is_new && fabs(trial.at[TILT]) <= MAX_TILT_DEGREES * M_PI / 180)
                searching->trials[searching->count++] = trial;
        }
    team_run(searching->fit->team, searching->count, try_guess, searching);
    const struct trial best = *best_trial(searching);
    double rival = 0;
    for (const struct trial *trial = searching->trials; trial < searching->trials + searching->count; trial++)
        if (!is_near(searching, trial, &best, RIVAL_STEPS))
            rival = fmax(rival, merit_of(trial));
    return judged(best, rival);
}

static bool is_good(const struct trial *trial) {
    return trial->trust == 1 && trial->likeness > GOOD_LIKENESS;
}

static struct trial better_of(struct trial a, struct trial b) {
    return merit_of(&b) * (0.1 + b.trust) > merit_of(&a) * (0.1 + a.trust) ? b : a;
}

/* Large rolls are rare, and dear to look for. So they come second, and only on coarse levels. */
static struct trial search_with(struct searching *searching, const struct witness *witness,
                                struct trial best) {
    const struct fit *fit = searching->fit;
    const bool is_dear = witness == &whole_turn;
    const int coarsest = fit->level_count - 1;
    const int finest = is_dear && fit->is_free[TILT] && fit->is_free[CENTER] ? coarsest : 0;
    searching->witness = witness;
    for (int level = coarsest; level >= finest && witness->applies(fit); level--)
        for (int is_wide = 0; is_wide <= (fit->is_free[ROLL] && level >= coarsest - 1) && !is_good(&best);
             is_wide++) {
            const int narrow = is_dear ? 0 : NARROW_ROLL_STEPS,
                      wide = is_dear ? NARROW_ROLL_STEPS : WIDE_ROLL_STEPS;
            best = better_of(best, search_all(searching, level, is_wide ? wide : narrow));
            while (finest > 0 && searching->level > max64(0, coarsest - CLOSER_LEVELS) && !is_good(&best))
                best = better_of(best, search_closer(searching));
        }
    return best;
}

/* Returns the trust in it. */
static double take(struct fit *fit, struct trial trial) {
    for (int i = 0; i < GLOBALS && merit_of(&trial) > 0; i++)
        fit->start[i] = fit->guess.at[i] = trial.at[i];
    return trial.trust;
}

double search_coarsely(struct fit *fit) {
    struct searching *searching = team_allocate(fit->team, 1, sizeof *searching);
    if (!searching)
        return 0;
    searching->fit = fit;
    const struct trial none = {0};
    const bool has_turn = whole_turn.applies(fit);
    double trust =
        fit->is_free[TILT] && !has_turn ? take(fit, search_with(searching, &shared_planes, none)) : 1;
    if ((fit->is_free[CENTER] || fit->is_free[ROLL] || (fit->is_free[TILT] && has_turn)) &&
        (has_turn || opposed_rays.applies(fit)))
        trust =
            fmin(trust,
                 take(fit, search_with(searching, &whole_turn, search_with(searching, &opposed_rays, none))));
    free(searching);
    return trust;
}
