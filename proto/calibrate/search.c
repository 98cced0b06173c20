/* Tries all centres, rolls and tilts on a coarse level, and on finer ones until one guess stands out. */
#include <stdlib.h>

#include "proto/calibrate/fit.h"

/* From one trial to the next, in the level's pixels: at the axis, and at the rim. */
#define CENTER_STEP 0.7
#define ROLL_STEP 1.0
#define TILT_STEP 1.4
#define WIDE_ROLL_STEPS 12
#define NARROW_ROLL_STEPS 2
#define MOST_TRIALS 12000
#define MOST_DEAR_TRIALS 3000 /* of a whole turn */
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
};

struct searching {
    const struct fit *fit;
    const struct witness *witness;
    int level, counts[GLOBALS];
    double steps[GLOBALS];
    struct trial *trials; /* [centre][roll][tilt] */
};

struct match {
    double at[GLOBALS];
    double likeness, merit, trust;
};

static void try_guess(void *job, int index) {
    const struct searching *searching = job;
    const struct fit *fit = searching->fit;
    struct trial *trial = &searching->trials[index];
    struct guess guess = fit->guess;
    for (int i = GLOBALS - 1; i >= 0; index /= searching->counts[i--]) {
        const double off =
            (index % searching->counts[i] - (searching->counts[i] - 1) / 2.0) * searching->steps[i];
        trial->at[i] = guess.at[i] = i == TILT && searching->counts[i] > 1 ? asin(off) : guess.at[i] + off;
    }
    struct scene scene = scene_of(fit, searching->level, &guess, &guess);
    struct tally tally = {0};
    scene.is_hasty = true;
    for (int part = 0; part < PARTS; part++)
        searching->witness->testify(&scene, part, &tally);
    const double samples = pow(tally.energy, 2) / tally.squared_energy;
    trial->energy = tally.energy;
    trial->likeness = tally.energy > 1e-12
                          ? fmin(BEST_LIKENESS, 1 - tally.misfit / tally.energy) - 1 / sqrt(samples + 1)
                          : 0;
}

/* A match of a small part of the sample counts for less. In a full turn that may be an offset axis. */
static double merit_of(const struct fit *fit, const struct trial *trial, double most_energy) {
    const double wholeness = fit->miniature->is_closed || fit->miniature->rise != 0 ? 0.15 : 0.4;
    return trial->likeness > 0 ? atanh(trial->likeness) * pow(trial->energy / most_energy, wholeness) : 0;
}

static struct match best_match(const struct searching *searching) {
    const int each = searching->counts[ROLL] * searching->counts[TILT], centers = searching->counts[CENTER];
    const struct trial *trials = searching->trials, *best = trials;
    double most_energy = 0, merits[MOST_TRIALS] = {0}, top = 0, rival = 0;
    for (int i = 0; i < centers * each; i++)
        most_energy = fmax(most_energy, trials[i].energy);
    for (int i = 0; i < centers * each; i++) {
        const double merit = merit_of(searching->fit, &trials[i], most_energy);
        merits[i / each] = fmax(merits[i / each], merit);
        if (merit > top)
            top = merit, best = &trials[i];
    }
    if (top == 0)
        return (struct match){0};
    for (int way = -1; way <= 1; way += 2) {
        int at = (int)(best - trials) / each;
        while (at + way >= 0 && at + way < centers &&
               (merits[at] > 0.6 * top || merits[at + way] < merits[at]))
            at += way;
        for (at += way; at >= 0 && at < centers; at += way)
            rival = fmax(rival, merits[at]);
    }
    const double alone = (1 - rival / top - CHANCE_DISTINCTNESS) / CHANCE_DISTINCTNESS;
    return (struct match){{best->at[CENTER], best->at[ROLL], best->at[TILT]},
                          best->likeness,
                          top,
                          fmax(0, fmin(1, fmin(alone, top / POOR_MERIT - 1)))};
}

/* The planes say next to nothing of the centre, and opposed rays nothing of the tilt. */
static struct match search_level(const struct fit *fit, const struct witness *witness, int level,
                                 int roll_steps) {
    const struct pictures *pictures = &fit->levels[level];
    const double rim =
        fmin(pictures->scale[ROWS] / fit->aspect, 2 * pictures->scale[COLUMNS]) / fit->half_width;
    struct searching searching = {fit,
                                  witness,
                                  level,
                                  {1, 1, 1},
                                  {CENTER_STEP * pictures->scale[COLUMNS],
                                   ROLL_STEP * rim * (witness == &opposed_rays ? 1 : 2), TILT_STEP * rim},
                                  NULL};
    if (fit->is_free[CENTER] && witness != &shared_planes)
        searching.counts[CENTER] = (int)((pictures->size[COLUMNS] - 6) / CENTER_STEP);
    if (fit->is_free[ROLL])
        searching.counts[ROLL] =
            1 + 2 * (int)fmin(roll_steps, MAX_ROLL_DEGREES * M_PI / 180 / searching.steps[ROLL]);
    if (fit->is_free[TILT] && witness != &opposed_rays)
        searching.counts[TILT] = 1 + 2 * (int)(sin(MAX_TILT_DEGREES * M_PI / 180) / searching.steps[TILT]);
    const double count = (double)searching.counts[CENTER] * searching.counts[ROLL] * searching.counts[TILT];
    if (count > (witness == &whole_turn ? MOST_DEAR_TRIALS : MOST_TRIALS) ||
        !(searching.trials = team_allocate(fit->team, (size_t)count, sizeof(struct trial))))
        return (struct match){0};
    team_run(fit->team, (int)count, try_guess, &searching);
    const struct match match = best_match(&searching);
    free(searching.trials);
    return match;
}

static bool is_good(const struct match *match) {
    return match->trust == 1 && match->likeness > GOOD_LIKENESS;
}

/* Large rolls are rare, and dear to look for. So they come second, and only on coarse levels. */
static struct match search_with(const struct fit *fit, const struct witness *witness, struct match best) {
    const bool is_dear = witness == &whole_turn;
    for (int level = fit->level_count - 1; level >= 0 && witness->applies(fit); level--)
        for (int is_wide = 0; is_wide <= (fit->is_free[ROLL] && level >= fit->level_count - 2); is_wide++) {
            if (is_good(&best))
                return best;
            const int steps = is_wide   ? (is_dear ? NARROW_ROLL_STEPS : WIDE_ROLL_STEPS)
                              : is_dear ? 0
                                        : NARROW_ROLL_STEPS;
            const struct match match = search_level(fit, witness, level, steps);
            if (match.merit * (0.1 + match.trust) > best.merit * (0.1 + best.trust))
                best = match;
        }
    return best;
}

static void take(struct fit *fit, const struct match *match) {
    for (int i = 0; i < GLOBALS && match->merit > 0; i++)
        fit->start[i] = fit->guess.at[i] = match->at[i];
}

double search_coarsely(struct fit *fit) {
    double trust = 1;
    if (fit->is_free[TILT] && !whole_turn.applies(fit)) {
        const struct match match = search_with(fit, &shared_planes, (struct match){0});
        take(fit, &match);
        trust = match.trust;
    }
    const bool has_more =
        fit->is_free[CENTER] || fit->is_free[ROLL] || (fit->is_free[TILT] && whole_turn.applies(fit));
    if (!has_more || (!opposed_rays.applies(fit) && !whole_turn.applies(fit)))
        return trust;
    const struct match match =
        search_with(fit, &whole_turn, search_with(fit, &opposed_rays, (struct match){0}));
    take(fit, &match);
    return fmin(trust, match.trust);
}
