#include "client/feed/cutter/cutter.h"

#include <math.h>
#include <stdlib.h>

#include "client/feed/cutter/judge.h"

/* A track that has had nothing for this long is not waited for. */
#define ABSENT_S 0.5
/* After this long a pause, the stream starts afresh, and every track is expected to join in. */
#define PAUSE_S 0.25

bool cutter_init(struct cutter *cutter, int tracks, double now, struct error *error) {
    if (!(cutter->tracks = calloc((size_t)tracks, sizeof *cutter->tracks)))
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    cutter->track_count = tracks;
    cutter->landmarks = (struct landmarks){.lead = -1, .first_rad = NAN};
    for (int i = 0; i < tracks; i++)
        cutter->tracks[i] = (struct track){.lanes = tracks,
                                           .looked_at = now,
                                           .empty_at = now,
                                           .sent_after = now,
                                           .highest = -1,
                                           .awaited.run = -1};
    return runs_init(&cutter->runs, cutter->sequence.projections, error);
}

void cutter_free(struct cutter *cutter) {
    runs_free(&cutter->runs);
    free(cutter->tracks);
}

double cutter_silence_s(const struct cutter *cutter) {
    double least = INFINITY;
    for (int i = 0; i < cutter->track_count; i++)
        least = fmin(least, cutter->tracks[i].silent_s);
    return least;
}

bool cutter_holds_any(const struct cutter *cutter) {
    for (int i = 0; i < cutter->track_count; i++)
        if (cutter->tracks[i].count > 0)
            return true;
    return false;
}

void cutter_offer(struct cutter *cutter, int track, const struct clue *clue, double now) {
    const double lull_s = cutter_silence_s(cutter);
    for (int i = 0; lull_s > PAUSE_S && i < cutter->track_count; i++) {
        cutter->tracks[i].lull_s = fmax(cutter->tracks[i].lull_s, lull_s);
        cutter->tracks[i].absent_s = 0;
        cutter->tracks[i].is_adrift &= cutter_holds_any(cutter);
    }
    track_push(&cutter->tracks[track], clue, now);
}

void cutter_rest(struct cutter *cutter, int track, double now) {
    track_rest(&cutter->tracks[track], now);
    origin_note_silence(cutter, &cutter->tracks[track]);
}

static bool is_before(struct spot a, struct spot b) {
    return a.run < b.run || (a.run == b.run && a.position < b.position);
}

/* Keeps the tracks in step, so that a scan opens after all that came before it. The one furthest behind never
 * waits. */
static bool others_have_reached(const struct cutter *cutter, struct track *track, int64_t position) {
    track->awaited = (struct spot){cutter->runs.newest, position};
    for (const struct track *other = cutter->tracks; other < cutter->tracks + cutter->track_count; other++)
        if (is_before(other->awaited, track->awaited) &&
            is_before((struct spot){other->run, other->highest}, track->awaited) && !cutter->is_hurried &&
            (other->count > 0 || other->absent_s < ABSENT_S + 2 * other->lanes * track_interval_s(other)))
            return false;
    return true;
}

/* Among the frames that are held at the start of a scan, on the tracks that wait there. */
static int64_t lowest_held(const struct cutter *cutter, const struct track *own) {
    const struct clue *clue = own->held;
    int64_t lowest = clue->number;
    for (const struct track *track = cutter->tracks; track < cutter->tracks + cutter->track_count; track++)
        for (int i = 0, count = track->awaited.run < 0 ? 0 : track_stretch(track); i < count; i++) {
            const struct clue *other = &track->held[i];
            if (clue->number - other->number < cutter->sequence.projections &&
                other->series == clue->series &&
                (other->label == clue->label || cutter->habits.labels == LABELS_RESTLESS))
                lowest = min64(lowest, other->number);
        }
    return lowest;
}

static void learn_habits(struct cutter *cutter, const struct track *track, const struct run *earlier,
                         enum doubt doubt) {
    struct habits *habits = &cutter->habits;
    const struct clue *clue = track->held;
    const int64_t position = clue->number - earlier->origin;
    if (earlier->highest < 0 || clue->series != earlier->series)
        return;
    const bool differs = clue->label != earlier->label;
    habits->restarts |= position <= earlier->highest;
    if (habits->labels == LABELS_RESTLESS)
        return;
    const bool is_adjacent =
        position > earlier->highest && position - earlier->highest <= cutter->track_count;
    habits->label_cuts = differs && is_adjacent && position < earlier->next_scan &&
                         !track_is_pause(track, clue->pause_s, cutter->track_count) && !clue->follows_flats;
    /* One name for two scans is enough to show that it proves nothing. */
    if (differs && habits->labels == LABELS_UNTRIED)
        habits->labels = LABELS_DIFFER;
    else if (!differs && doubt == DOUBT_NONE && !clue->follows_restart && position <= earlier->highest)
        habits->labels = LABELS_REPEAT;
}

/* The tracks that waited at the end of a run go on to the next. But one that is much nearer to a scan's start
 * than the opener has probably lost all of the opener's scan. */
static void enter(const struct cutter *cutter, struct track *track, struct track *opener, bool is_ambiguous) {
    const int64_t behind = is_ambiguous && track->held[0].event == EVENT_IMAGE
                               ? opener->held[0].number - track->held[0].number
                               : 0;
    const bool disagrees = llabs(behind) > 2 * (MAX_HELD + cutter->habits.disorder);
    track->is_past = disagrees && 2 * behind > cutter->sequence.projections;
    track->is_adrift |= disagrees;
    opener->is_adrift |= disagrees;
    track->run = cutter->runs.newest;
    track->highest = track->awaited.run = -1;
}

static struct run *begin_run(struct cutter *cutter, struct track *track, enum doubt doubt) {
    struct run *earlier = runs_newest(&cutter->runs);
    const int64_t lowest = lowest_held(cutter, track);
    learn_habits(cutter, track, earlier, doubt);
    struct run *run = runs_begin(&cutter->runs, track->held);
    origin_settle(cutter, track, run, earlier, lowest);
    cutter->landmarks.flats = (struct range){0, 0};
    /* The first frame may be anywhere, and is no stray. */
    run->highest = max64(-1, lowest - run->origin - 1);
    for (struct track *other = cutter->tracks; other < cutter->tracks + cutter->track_count; other++)
        if (other->awaited.run == earlier->serial)
            enter(cutter, other, track, judge_is_ambiguous(cutter, track, run));
    return run;
}

static void place(struct cutter *cutter, struct track *track, struct run *run, const struct clue *clue) {
    const int64_t position = clue->number - run->origin;
    const struct stretch stretch = sequence_locate(&cutter->sequence, position);
    if (run->serial > track->run) {
        track->run = run->serial;
        track->highest = -1;
    }
    if (run->next_scan > 0 || position % cutter->sequence.projections == 0)
        origin_note_frame(cutter, track, run, clue);
    if (run->serial == track->run) {
        track->highest = max64(track->highest, position);
        track_follow(track, clue);
    }
    run->highest = max64(run->highest, position);
    if (stretch.stack == STACK_PROJECTIONS)
        run->next_scan = max64(run->next_scan, stretch.positions.end);
    run_set(run, position, RECORD_TAKEN);
    /* A lull lies before the first frame after it, whichever track has that. */
    const double lull_s = clue->lull_s;
    for (struct track *other = cutter->tracks; lull_s > 0 && other < cutter->tracks + cutter->track_count;
         other++) {
        other->lull_s = other->lull_s == lull_s ? 0 : other->lull_s;
        other->held[0].lull_s = other->held[0].lull_s == lull_s ? 0 : other->held[0].lull_s;
    }
}

static void learn_disorder(struct cutter *cutter, int64_t lag) {
    cutter->habits.disorder = max64(cutter->habits.disorder, min64(lag, cutter->sequence.projections));
}

static bool decide(struct cutter *cutter, struct track *track, struct verdict *verdict) {
    const struct clue *clue = track->held;
    learn_disorder(cutter, track_held_disorder(track));
    struct opinion opinion = judge(cutter, track);
    if (opinion.action == HOLD) {
        track->awaited.run = -1;
        return false;
    }
    if (opinion.awaited > 0 && !others_have_reached(cutter, track, opinion.awaited))
        return false;
    if (opinion.action == BEGIN_RUN) {
        opinion.run = begin_run(cutter, track, opinion.doubt);
        opinion.is_adrift = track->is_adrift && opinion.is_ambiguous;
        opinion.fit = clue->number < opinion.run->origin ? LATE : FITS;
    }
    if (opinion.label_is_restless)
        cutter->habits.labels = LABELS_RESTLESS;
    if (opinion.is_disorder)
        learn_disorder(cutter, track->highest - (clue->number - opinion.run->origin));
    track->is_adrift = opinion.is_adrift;
    *verdict = (struct verdict){.fit = opinion.fit,
                                .run = opinion.run,
                                .position = clue->number - opinion.run->origin,
                                .doubt = opinion.is_adrift ? DOUBT_JOINED : opinion.doubt};
    if (opinion.fit == FITS)
        place(cutter, track, opinion.run, clue);
    return true;
}

bool cutter_next(struct cutter *cutter, int index, struct verdict *verdict) {
    struct track *track = &cutter->tracks[index];
    const struct clue *clue = track->held;
    struct run *run = runs_newest(&cutter->runs);
    *verdict = (struct verdict){0};
    if (track->count == 0)
        return false;
    if (clue->event == EVENT_END && clue->series == run->series) {
        if (!others_have_reached(cutter, track, BEYOND_ALL))
            return false;
        verdict->run = run;
    } else if (clue->event == EVENT_IMAGE && clue->stack != STACK_PROJECTIONS) {
        if (!clue->is_mean)
            origin_note_flat(cutter, clue);
    } else if (clue->event == EVENT_IMAGE && !decide(cutter, track, verdict)) {
        return false;
    }
    verdict->clue = track_pop(track);
    return true;
}

void cutter_break(struct cutter *cutter) {
    runs_begin(&cutter->runs, NULL);
}

void cutter_close(struct cutter *cutter, int64_t serial, int64_t first) {
    struct run *run = runs_find(&cutter->runs, serial);
    for (int64_t i = first; run && i < first + cutter->sequence.projections; i++)
        if (run_get(run, i) == RECORD_FREE)
            run_set(run, i, RECORD_CLOSED);
}

struct run *cutter_resume(struct cutter *cutter, const struct clue *last, int64_t origin, int64_t first,
                          const bool *arrived, double fed_at) {
    struct run *run = runs_begin(&cutter->runs, last);
    run->origin = origin;
    run->highest = first - 1;
    run->next_scan = first + cutter->sequence.projections;
    for (int64_t i = max64(0, run->next_scan - run->reach); i < run->next_scan; i++)
        if (i < first || arrived[i - first]) {
            run->highest = max64(run->highest, i);
            run_set(run, i, i < first ? RECORD_CLOSED : RECORD_TAKEN);
        }
    for (struct track *track = cutter->tracks; track < cutter->tracks + cutter->track_count; track++) {
        track->run = run->serial;
        track->highest = run->highest;
        track->last = *last;
        track->last.number = origin + run->highest;
        track->was_restarted = true;
        track->sent_after = fed_at;
    }
    return run;
}
