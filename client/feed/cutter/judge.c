#include "client/feed/cutter/judge.h"

#include <math.h>
#include <stdlib.h>

#define SHORT_HOLD_S 0.2
#define HOLD_S 0.5
#define HOLD_INTERVALS 5
#define LONG_HOLD_S 5
/* The times of quicker frames say more of the network than of the detector. */
#define LEAST_TIMED_INTERVAL_S 0.002
#define LEAST_LOSS_S 0.5
#define STEADY_TEXTS 8

struct trial {
    struct cutter *cutter;
    const struct track *track;
    const struct clue *clue;
    struct run *run;
    int64_t position, projections, lanes, disorder;
    int count; /* of held frames that bear on it, with itself */
    enum fit fit;
};

static struct trial trial_in(struct cutter *cutter, const struct track *track, struct run *run) {
    return (struct trial){cutter,
                          track,
                          track->held,
                          run,
                          track->held[0].number - run->origin,
                          cutter->sequence.projections,
                          cutter->track_count,
                          cutter->habits.disorder,
                          track_stretch(track),
                          run_fit(run, track->held, cutter->is_counted)};
}

static int64_t position_of(const struct trial *trial, int i) {
    return trial->track->held[i].number - trial->run->origin;
}

static bool collides(const struct trial *trial, int i) {
    return run_get(trial->run, position_of(trial, i)) != RECORD_FREE;
}

/* How many frames decide a doubt. */
static int quorum(const struct trial *trial) {
    return (int)clamp64(trial->projections / trial->lanes, 2, MAX_HELD);
}

static bool has_heard_enough(const struct trial *trial, double patience_s) {
    return trial->count >= quorum(trial) || trial->count < trial->track->count || trial->cutter->is_hurried ||
           trial->track->silent_s > patience_s;
}

static double patience_s(const struct trial *trial) {
    return (trial->fit == FITS ? HOLD_S : LONG_HOLD_S) +
           HOLD_INTERVALS * (double)trial->lanes * track_interval_s(trial->track);
}

static struct opinion place(const struct trial *trial, enum doubt doubt) {
    return (struct opinion){PLACE, trial->run, trial->fit, .doubt = doubt};
}

/* The held frames that are like this one, in shape and roughly in number. */
static int count_alike(const struct trial *trial, bool in_shape_only) {
    int count = 0;
    for (const struct clue *other = trial->clue; other < trial->clue + trial->count; other++)
        count += same_size(&other->shape, &trial->clue->shape) &&
                 (trial->cutter->is_counted || other->shape.pixel_type == trial->clue->shape.pixel_type) &&
                 (in_shape_only || llabs(other->number - trial->clue->number) <= trial->run->reach / 3);
    return count;
}

/* Whether another track holds frames with this label, behind some with another. */
static bool label_comes_later(const struct trial *trial) {
    for (const struct track *other = trial->cutter->tracks; other < trial->cutter->tracks + trial->lanes;
         other++)
        for (int i = 1; i < other->count; i++)
            if (other->held[i].label == trial->clue->label && other->held[0].label != trial->clue->label)
                return true;
    return false;
}

/* Of tracks that would begin different runs, the one with the earliest goes first. Where numbers start again,
 * that is the one with the highest: the others have lost its scan's tail. */
static int64_t turn_to_begin(const struct trial *trial) {
    const struct clue *clue = trial->clue;
    const int64_t middle = 4 * MAX_FRAME_NUMBER;
    if (clue->series != NO_SERIES)
        return middle + clamp64(clue->series, 0, MAX_FRAME_NUMBER);
    if (label_comes_later(trial))
        return BEYOND_ALL - 1;
    return trial->position < sequence_cycle(&trial->cutter->sequence) ? middle - clue->number
                                                                      : middle + clue->number;
}

/* A run begins only with a frame that others agree with. */
static struct opinion begin(const struct trial *trial, enum doubt doubt) {
    const bool seeks_origin = cutter_counts_from_anywhere(trial->cutter, trial->clue) &&
                              trial->clue->number != trial->cutter->landmarks.flats.end;
    if (!has_heard_enough(trial,
                          SHORT_HOLD_S +
                              (seeks_origin ? 2 * (double)trial->lanes * track_interval_s(trial->track) : 0)))
        return (struct opinion){.action = HOLD};
    if (trial->count >= 3 && count_alike(trial, false) == 1)
        return (struct opinion){PLACE, trial->run,
                                .fit = count_alike(trial, true) == 1 ? WRONG_SHAPE : FAR_AHEAD};
    return (struct opinion){BEGIN_RUN, .doubt = doubt, .awaited = turn_to_begin(trial)};
}

static bool has_labels(const struct trial *trial) {
    return trial->clue->label != 0 && trial->cutter->habits.labels != LABELS_RESTLESS;
}

/* Whether a later scan could have a frame with this number and this header. */
static bool is_ambiguous(const struct trial *trial) {
    const struct cutter *cutter = trial->cutter;
    return trial->clue->series == NO_SERIES &&
           max64(trial->position, trial->run->highest) < sequence_cycle(&cutter->sequence) &&
           (cutter->habits.restarts || trial->clue->counts_from_zero) &&
           !(has_labels(trial) && cutter->habits.labels == LABELS_DIFFER);
}

/* Without any sign that numbers start again, small oddities are taken at face value. */
static enum doubt mild_doubt(const struct trial *trial) {
    return is_ambiguous(trial) && trial->cutter->habits.restarts ? DOUBT_JOINED : DOUBT_NONE;
}

static bool texts_break(const struct trial *trial) {
    const struct clue *clue = trial->clue;
    const bool are_steady = clue->follows_restart
                                ? trial->count > 1 && clue[trial->count - 1].texts == clue->texts
                                : trial->track->steady_texts >= STEADY_TEXTS;
    return are_steady && clue->texts != trial->track->last.texts;
}

/* How far frames lag behind the highest before them, among those held that have room in the run. */
static int64_t held_disorder(const struct trial *trial) {
    int64_t disorder = 0, highest = trial->position;
    for (int i = 1; i < trial->count && !collides(trial, i); i++) {
        for (int k = 0; k < i; k++)
            if (position_of(trial, k) == position_of(trial, i))
                return disorder;
        highest = max64(highest, position_of(trial, i));
        disorder = max64(disorder, highest - position_of(trial, i));
    }
    return disorder;
}

/* The held frames that climb from this one, without passing the track's highest. */
static int count_climb(const struct trial *trial) {
    int count = 1;
    while (count < trial->count && position_of(trial, count) <= trial->track->highest &&
           position_of(trial, count) >= trial->position - max64(2 * trial->disorder, MAX_HELD / 2))
        count++;
    return count;
}

static int count_collisions(const struct trial *trial, int count, int64_t within) {
    int collisions = 0;
    for (int i = 0; i < count; i++)
        collisions += collides(trial, i) && llabs(position_of(trial, i) - trial->position) <= within;
    return collisions;
}

/* Late frames step over just those that the scan has. Another scan's would not. */
static bool fills_holes(const struct trial *trial, int climb) {
    for (int i = 1; i <= climb && i < trial->count; i++) {
        const struct range between = {position_of(trial, i - 1) + 1, position_of(trial, i)};
        if (range_count(between) >= trial->lanes &&
            run_count_taken(trial->run, between) == range_count(between))
            return true;
    }
    return false;
}

/* Its place is free, but later frames came before it: it is late, or a later scan's. */
static struct opinion judge_behind(const struct trial *trial) {
    const struct track *track = trial->track;
    const int64_t lag = track->highest - trial->position;
    struct opinion late = place(trial, DOUBT_NONE);
    late.is_disorder = true;
    if (trial->clue->series != NO_SERIES ||
        (has_labels(trial) && !is_ambiguous(trial) && lag < trial->projections))
        return late;
    if (is_ambiguous(trial) &&
        (trial->clue->follows_flats || trial->clue->follows_restart || texts_break(trial)))
        return begin(trial, DOUBT_NONE);
    if (!has_heard_enough(trial, patience_s(trial)))
        return (struct opinion){.action = HOLD};
    const int climb = count_climb(trial), collisions = count_collisions(trial, climb, INT64_MAX);
    const bool paused = track_is_pause(track, trial->clue->pause_s, trial->lanes);
    if (is_ambiguous(trial) && collisions >= 2 && (paused || lag > 2 * trial->disorder) && collides(trial, 1))
        return begin(trial, DOUBT_NONE);
    late.doubt = paused ? mild_doubt(trial) : DOUBT_NONE;

    if (lag <= 2 * max64(trial->disorder, held_disorder(trial)) + (climb == 1 ? MAX_HELD * trial->lanes : 0))
        return late;
    late.doubt = mild_doubt(trial);
    if (collisions == 0 && lag <= MAX_HELD / 2 * trial->lanes)
        return late;
    if (climb == 1 || (collisions == 0 && fills_holes(trial, climb)) ||
        (!is_ambiguous(trial) && collisions == 0 && lag < trial->projections))
        return place(trial, mild_doubt(trial));
    return begin(trial, collisions > 0 || trial->cutter->habits.restarts ? DOUBT_NONE : DOUBT_CUT);
}

/* Its place is taken or closed: it is a repeat, or the numbers have started again. */
static struct opinion judge_collision(const struct trial *trial) {
    const struct track *track = trial->track;
    const bool is_ahead = trial->position > trial->run->highest;
    if (trial->clue->follows_flats || trial->clue->follows_restart)
        return begin(trial, DOUBT_NONE);
    if (!has_heard_enough(trial, patience_s(trial)))
        return (struct opinion){.action = HOLD};
    const int64_t near = 2 * (MAX_HELD * trial->lanes + trial->disorder);
    /* Where numbers count from anywhere, its place was only a guess. */
    if (cutter_counts_from_anywhere(trial->cutter, trial->clue) && trial->count > 1 &&
        (is_ahead ? track_is_pause(track, trial->clue->pause_s, trial->lanes)
                  : trial->position < 0 && trial->run->is_guessed && trial->run->highest > near / 2 &&
                        position_of(trial, 1) < near / 2))
        return begin(trial, is_ahead ? DOUBT_CUT : DOUBT_NONE);
    const int climb = count_climb(trial), all = count_collisions(trial, trial->count, INT64_MAX);
    const bool is_most =
        4 * all >= 3 * trial->count && (count_collisions(trial, trial->count, near) >= 2 || all < 2);
    if (is_most && (trial->count >= quorum(trial) || trial->projections == 1))
        return begin(trial, is_ahead ? DOUBT_CUT : DOUBT_NONE);
    if (is_ambiguous(trial) &&
        (count_collisions(trial, max64(climb, is_ahead ? trial->count : 0), near) >= 2 ||
         texts_break(trial) || track_is_pause(track, trial->clue->pause_s, trial->lanes) ||
         (trial->lanes == 1 && track->highest <= 2 * trial->disorder)))
        return begin(trial, DOUBT_CUT);
    return place(trial, trial->fit == REPEATED && trial->count > 1 && !collides(trial, 1) ? mild_doubt(trial)
                                                                                          : DOUBT_NONE);
}

/* Whether numbers that can start again may have done so unseen, in the `lost` frames before this one. */
static enum doubt weigh_loss(const struct trial *trial, int64_t lost) {
    const struct cutter *cutter = trial->cutter;
    const struct clue *clue = trial->clue;
    const bool is_plain = lost == 0 && !clue->follows_flats && !clue->follows_restart;
    if (!is_ambiguous(trial) || (is_plain && clue->span_s < LEAST_LOSS_S && !texts_break(trial)))
        return DOUBT_NONE;
    const double interval_s = track_interval_s(trial->track);
    const double step = (double)(trial->position - trial->track->highest);
    const double scan_s = fmax(LEAST_LOSS_S, (step + (double)trial->projections / 2) * interval_s);
    const bool had_time = clue->pause_s > scan_s || (cutter->drops && clue->span_s > scan_s);
    const bool trusts_label = has_labels(trial) && cutter->habits.labels == LABELS_UNTRIED;
    if (is_plain)
        return had_time || texts_break(trial) ? mild_doubt(trial) : DOUBT_NONE;
    if (texts_break(trial))
        return DOUBT_CUT;
    if (interval_s >= LEAST_TIMED_INTERVAL_S && 2 * clue->span_s > step * interval_s &&
        clue->span_s < (step + (double)trial->projections / 2) * interval_s)
        return clue->follows_restart && !trusts_label ? DOUBT_JOINED : DOUBT_NONE;
    const bool is_long = 10 * lost > trial->projections;
    const bool is_blind = clue->follows_restart && (cutter->drops || is_long);
    if (clue->follows_flats || (had_time && !clue->follows_restart))
        return trusts_label && !had_time ? DOUBT_JOINED : DOUBT_CUT;
    if (is_blind || (is_long && cutter->habits.restarts))
        return trusts_label ? DOUBT_JOINED : DOUBT_CUT;
    return (is_long || clue->follows_restart) && !trusts_label ? DOUBT_JOINED : mild_doubt(trial);
}

/* The last frames of a scan may come after the first of the next. */
static struct run *earlier_home(const struct trial *trial) {
    struct run *earlier = runs_find(&trial->cutter->runs, trial->run->serial - 1);
    const int64_t near = MAX_HELD * trial->lanes;
    const bool fits = earlier && earlier->series == trial->clue->series && earlier->shape.rows > 0 &&
                      run_fit(earlier, trial->clue, trial->cutter->is_counted) == FITS &&
                      llabs(trial->clue->number - earlier->origin - earlier->highest) <= near;
    return fits && run_count_taken(trial->run, (struct range){0, INT64_MAX}) <= near ? earlier : NULL;
}

static bool opens_scan(const struct trial *trial) {
    return trial->position >= trial->run->next_scan;
}

/* Its place is free, and beyond the track's last. */
static struct opinion judge_ahead(const struct trial *trial) {
    const struct track *track = trial->track;
    const struct range skipped = {track->highest + 1, trial->position};
    /* Several endpoints share the numbers, and not always evenly. */
    const int64_t slack = trial->lanes > 1 ? 2 * trial->lanes : 0;
    const int64_t lost =
        track->highest < 0 ? 0 : max64(0, range_count(skipped) - slack - 2 * trial->disorder);
    if (trial->clue->follows_restart && !has_heard_enough(trial, SHORT_HOLD_S))
        return (struct opinion){.action = HOLD};
    struct opinion opinion = place(trial, track->highest < 0 ? DOUBT_NONE : weigh_loss(trial, lost));
    const enum shift shift = origin_suspect(trial->cutter, track, trial->run);
    if (opinion.doubt != DOUBT_NONE)
        opinion.awaited = trial->position;
    else if (opens_scan(trial))
        opinion.awaited = sequence_locate(&trial->cutter->sequence, trial->position).positions.first;
    if (lost > 0 &&
        (opinion.doubt != DOUBT_NONE || shift != SHIFT_NONE || track->highest < MAX_HELD * trial->lanes)) {
        if (!has_heard_enough(trial, SHORT_HOLD_S))
            return (struct opinion){.action = HOLD};
        int returns = 0;
        for (int i = 1; i < trial->count; i++)
            returns += position_of(trial, i) < trial->position && !collides(trial, i);
        struct run *earlier = 2 * returns > trial->count && is_ambiguous(trial) ? earlier_home(trial) : NULL;
        if (earlier && range_count(skipped) > 2 * MAX_HELD)
            return (struct opinion){PLACE, earlier, FITS, .doubt = DOUBT_JOINED};
        if (returns > 0 && lost <= 2 * held_disorder(trial) && !trial->clue->follows_flats &&
            shift == SHIFT_NONE)
            opinion.doubt = DOUBT_NONE;
    }
    if (shift != SHIFT_NONE)
        return begin(trial, shift == SHIFT_LIKELY ? DOUBT_CUT : DOUBT_NONE);
    if (opinion.doubt != DOUBT_CUT)
        return opinion;
    /* The other endpoints went on with the scan, so only this one lost frames, or it was only slow. */
    if (trial->lanes > 1 && trial->run->highest >= trial->position) {
        opinion.is_adrift = true;
        opinion.doubt = DOUBT_JOINED;
        return opinion;
    }
    opinion = begin(trial, DOUBT_CUT);
    opinion.awaited = min64(opinion.awaited, trial->position);
    return opinion;
}

/* The shape has changed or the numbers have leapt, unless this frame is only wrong. */
static struct opinion judge_oddity(const struct trial *trial) {
    if (trial->clue->follows_flats || trial->clue->follows_restart)
        return begin(trial, DOUBT_NONE);
    if (!has_heard_enough(trial, patience_s(trial)))
        return (struct opinion){.action = HOLD};
    const bool is_meant = 4 * count_alike(trial, false) >= 3 * quorum(trial);
    return is_meant ? begin(trial, DOUBT_NONE) : place(trial, DOUBT_NONE);
}

static struct opinion judge_in_run(const struct trial *trial) {
    if (trial->fit == WRONG_SHAPE || trial->fit == FAR_AHEAD)
        return judge_oddity(trial);
    if (trial->fit == FITS && trial->position > trial->track->highest)
        return judge_ahead(trial);
    struct opinion opinion = trial->fit == FITS ? judge_behind(trial) : judge_collision(trial);
    /* The other endpoints went on with the scan, so it stays with them. */
    if (opinion.action == BEGIN_RUN && is_ambiguous(trial) && !trial->clue->follows_flats &&
        trial->track->highest - trial->position <= MAX_HELD * trial->lanes &&
        trial->run->highest > trial->track->highest + 2 * (trial->lanes + trial->disorder) &&
        trial->track->highest >= 0)
        opinion = place(trial, DOUBT_JOINED);
    /* Its neighbours may be free only because the other tracks lag. */
    if (opinion.action == PLACE && is_ambiguous(trial))
        opinion.awaited = trial->track->highest;
    return opinion;
}

/* Its header says that it is not of the newest run. */
static struct opinion judge_stranger(const struct trial *trial) {
    const struct clue *clue = trial->clue;
    const bool by_label = clue->series == trial->run->series && trial->run->shape.rows > 0;
    const bool is_adjacent = by_label && !opens_scan(trial) && !clue->follows_flats &&
                             !clue->follows_restart && trial->track->highest >= 0 &&
                             trial->position > trial->track->highest &&
                             trial->position - trial->track->highest <= trial->lanes;
    if (is_adjacent && !has_heard_enough(trial, patience_s(trial)))
        return (struct opinion){.action = HOLD};
    /* A time or a counter in the name says nothing of scans. */
    if (is_adjacent && (trial->cutter->habits.label_cuts > 0 ||
                        (trial->count > 2 && clue[1].label != clue->label && clue[2].label != clue[1].label &&
                         clue[1].label != trial->run->label && clue[2].label != clue->label))) {
        struct opinion opinion = place(trial, DOUBT_NONE);
        opinion.label_is_restless = true;
        return opinion;
    }
    /* Only an endpoint that lags, or a frame that was overtaken, can be of an earlier run. */
    for (int64_t back = 1; back < KEPT_RUNS; back++) {
        struct run *run = runs_find(&trial->cutter->runs, trial->run->serial - back);
        if (!run || run->shape.rows == 0 || trial->run->shape.rows == 0)
            break;
        if (run->series != clue->series || (has_labels(trial) && run->label != clue->label))
            continue;
        const struct trial earlier = trial_in(trial->cutter, trial->track, run);
        if (earlier.fit == FITS && (!by_label || trial->track->run <= run->serial))
            return place(&earlier, DOUBT_NONE);
        if (!has_heard_enough(trial, SHORT_HOLD_S))
            return (struct opinion){.action = HOLD};
        for (int i = 1; i < trial->count; i++)
            if (by_label && clue[i].label == trial->run->label)
                return place(&earlier, DOUBT_NONE);
    }
    return begin(trial, DOUBT_NONE);
}

/* Whether it came just when the other endpoints had frames with such numbers. */
static bool is_in_step(const struct trial *trial) {
    const struct cutter *cutter = trial->cutter;
    if (!trial->clue->is_fresh || trial->track->count > 1 || trial->fit != FITS ||
        llabs(trial->position - trial->run->highest) > 2 * trial->lanes)
        return false;
    for (const struct track *other = cutter->tracks; other < cutter->tracks + trial->lanes; other++)
        if (other != trial->track && other->run == trial->run->serial && other->highest >= 0 &&
            !other->is_adrift && other->count == 0 && other->last.is_fresh &&
            other->silent_s < SHORT_HOLD_S && track_interval_s(other) >= LEAST_TIMED_INTERVAL_S)
            return true;
    return false;
}

/* The track was silent when the newest run began. */
static struct opinion judge_laggard(const struct trial *trial) {
    const struct track *track = trial->track;
    struct run *run = runs_find(&trial->cutter->runs, track->run);
    const int64_t step = trial->clue->number - track->last.number;
    const bool goes_on = step > -2 * trial->disorder && step <= 2 * (trial->lanes + trial->disorder) &&
                         !trial->clue->follows_flats;
    const bool is_new = has_labels(trial)
                            ? track->last.label != trial->clue->label
                            : trial->clue->series != NO_SERIES || trial->run->origin > track->last.number;
    if (run && track->highest >= 0 && (trial->position < 0 ? step > 0 : goes_on && !is_new)) {
        const struct trial own = trial_in(trial->cutter, track, run);
        if (own.position < run->next_scan)
            return place(&own, mild_doubt(&own));
    }
    struct track entering = *track;
    entering.highest = -1;
    const struct trial fresh = trial_in(trial->cutter, &entering, trial->run);
    struct opinion opinion = judge_in_run(&fresh);
    const bool saw_the_change =
        track->run + 1 == trial->run->serial && (step < 0 || trial->clue->follows_flats);
    opinion.is_adrift = track->has_offered && track->run > 0 && is_ambiguous(trial) && !saw_the_change;
    return opinion;
}

static struct opinion judge_trial(const struct trial *trial) {
    const struct track *track = trial->track;
    const struct run *run = trial->run;
    if (track->is_past)
        return begin(trial, DOUBT_NONE);
    if (run->shape.rows == 0 || run->series != trial->clue->series ||
        (has_labels(trial) && run->label != trial->clue->label))
        return judge_stranger(trial);
    if (trial->lanes > 1 && is_ambiguous(trial) && !opens_scan(trial) && is_in_step(trial))
        return place(trial, DOUBT_NONE);
    struct opinion opinion = track->run < run->serial ? judge_laggard(trial) : judge_in_run(trial);
    opinion.is_adrift |= track->is_adrift && is_ambiguous(trial);
    return opinion;
}

struct opinion judge(struct cutter *cutter, const struct track *track) {
    const struct trial trial = trial_in(cutter, track, runs_newest(&cutter->runs));
    struct opinion opinion = judge_trial(&trial);
    opinion.is_ambiguous = is_ambiguous(&trial);
    /* No endpoint has seen enough frames to miss any, but the stream stood still for as long as a scan takes.
     */
    if (opinion.action == PLACE && opinion.doubt == DOUBT_NONE && trial.run->highest >= 0 &&
        track->highest < 0 && track->run == trial.run->serial &&
        trial.clue->lull_s > fmax(LEAST_LOSS_S, (double)trial.projections / 2 * track_interval_s(track)))
        opinion.doubt = mild_doubt(&trial);
    return opinion;
}

bool judge_is_ambiguous(struct cutter *cutter, const struct track *track, struct run *run) {
    const struct trial trial = trial_in(cutter, track, run);
    return is_ambiguous(&trial);
}
