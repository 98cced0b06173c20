#include "client/feed/lane.h"

#include <inttypes.h>
#include <math.h>

#include "client/feed/cutter.h"
#include "proto/pixels.h"

/* A lane that has had nothing for this long is not waited for. */
#define SILENT_S 0.5
#define SHORT_HOLD_S 0.2

static double silence_s(const struct lane *lane) {
    return lane->busy ? 0 : now_s() - lane->heard_at;
}

double lanes_silence_s(const struct feed *feed) {
    double least = INFINITY;
    for (int i = 0; i < feed->lane_count; i++)
        least = fmin(least, silence_s(&feed->lanes[i]));
    return least;
}

static struct run *run_of(struct lane *lane) {
    lane->run = max64(lane->run, lane->feed->runs.newest - KEPT_RUNS + 1);
    return runs_find(&lane->feed->runs, lane->run);
}

static bool is_before(struct progress a, struct progress b) {
    return a.run < b.run || (a.run == b.run && a.position < b.position);
}

static void advance(struct lane *lane, int64_t position) {
    if (is_before(lane->progress, (struct progress){lane->run, position}))
        lane->progress = (struct progress){lane->run, position};
    pthread_cond_broadcast(&lane->feed->lane_moved);
}

/* Keeps the lanes in step, so that a scan opens after all the flats before it. The one furthest behind never
 * waits. */
static void wait_for_others(struct lane *lane, int64_t position) {
    struct feed *feed = lane->feed;
    advance(lane, position);
    for (const struct lane *other = feed->lanes; other < feed->lanes + feed->lane_count; other++)
        while (is_before(other->progress, (struct progress){lane->run, position}) &&
               silence_s(other) < SILENT_S && !feed_is_done(feed))
            feed_wait(feed, &feed->lane_moved);
}

static bool is_counted(const struct feed *feed) {
    return feed->options.sequence[0];
}

static enum verdict judge(const struct lane *lane, const struct run *run, const struct frame *frame) {
    return run_judge(run, frame, is_counted(lane->feed));
}

static void add_reference(struct lane *lane, const struct frame *frame, int stack, struct range positions) {
    struct feed *feed = lane->feed;
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    const struct take *latest = feed->takes.kept[stack][0];
    const bool odd = latest && !latest->finished && !same_size(&latest->shape, &frame->shape);
    struct take *take =
        takes_filling(&feed->takes, stack, &frame->shape, lane->run, positions, feed_idle_s(feed));
    journal_note(&feed->journal, TROUBLE_WRONG_SHAPE, odd && take && take->frames == 0,
                 "frame %" PRId64 " is %" PRId64 " x %" PRId64 ", unlike the %s before it", frame->number,
                 frame->shape.rows, frame->shape.columns, stack_names[stack]);
    pthread_mutex_unlock(&feed->mutex);
    const bool ok = take && sieve_add(take->sieve, frame, feed_no_data(feed, frame), &error);
    pthread_mutex_lock(&feed->mutex);
    if (ok)
        take->frames++;
    else
        journal_note(&feed->journal, TROUBLE_BAD, 1, "frame %" PRId64 ": %s", frame->number, error.text);
    take_release(take);
}

static void refuse(struct feed *feed, const struct run *run, const struct frame *frame,
                   enum verdict verdict) {
    if (verdict == WRONG_SHAPE)
        journal_note(&feed->journal, TROUBLE_WRONG_SHAPE, 1,
                     "frame %" PRId64 " is %" PRId64 " x %" PRId64 " %s, among frames of %" PRId64
                     " x %" PRId64 " %s",
                     frame->number, frame->shape.rows, frame->shape.columns, frame->wire_type->name,
                     run->shape.rows, run->shape.columns, pixel_type_names[run->shape.pixel_type]);
    else if (verdict == REPEATED)
        journal_note(&feed->journal, TROUBLE_REPEATED, 1, "frame %" PRId64 " had come before", frame->number);
    else if (verdict == FAR_AHEAD)
        journal_note(&feed->journal, TROUBLE_STRAY, 1, "frame %" PRId64 " is far beyond those around it",
                     frame->number);
    else
        journal_note(&feed->journal, TROUBLE_LATE, 1,
                     "frame %" PRId64 " is of a scan that has ended, or before the first", frame->number);
}

static void place(struct lane *lane, const struct frame *frame) {
    struct feed *feed = lane->feed;
    struct run *run = run_of(lane);
    if (judge(lane, run, frame) == FITS) {
        const struct stretch stretch = sequence_locate(&feed->sequence, frame->number - run->origin);
        if (stretch.stack == STACK_PROJECTIONS &&
            !cutter_has_scan(feed, run->serial, stretch.positions.first))
            wait_for_others(lane, stretch.positions.first);
        run = run_of(lane);
    }
    const enum verdict verdict = judge(lane, run, frame);
    if (verdict != FITS) {
        refuse(feed, run, frame, verdict);
        return;
    }
    const int64_t position = frame->number - run->origin;
    const struct stretch stretch = sequence_locate(&feed->sequence, position);
    lane->disorder = max64(lane->disorder, lane->highest - position);
    lane->highest = max64(lane->highest, position);
    run->highest = max64(run->highest, position);
    advance(lane, position);
    if (stretch.stack == STACK_PROJECTIONS) {
        cutter_take(feed, run, frame);
        return;
    }
    run_set(run, position, RECORD_TAKEN);
    if (stretch.stack != STACK_SKIPPED)
        add_reference(lane, frame, stretch.stack, stretch.positions);
}

/* How many frames decide a doubt. */
static int quorum(const struct feed *feed) {
    return (int)clamp64(feed->options.projections / feed->lane_count / 2, 2, MAX_HELD);
}

static bool counts_from_anywhere(const struct feed *feed, const struct frame *frame) {
    return feed->options.first_frame < 0 && !frame->counts_from_zero;
}

/* Where flats share the projections' counter, the projections after them start a run. */
static bool follows_flats(const struct feed *feed, const struct run *run, const struct frame *frame) {
    return counts_from_anywhere(feed, frame) && run->after_flats > run->origin &&
           frame->number >= run->after_flats;
}

static bool held_fit(const struct lane *lane, const struct run *run, bool is_own) {
    int misfits = 0, behind = 0, foreign = 0;
    for (int i = 0; i < lane->held_count; i++) {
        const struct frame *frame = &lane->held[i]->frame;
        const enum verdict verdict = judge(lane, run, frame);
        misfits += verdict >= REPEATED;
        behind += verdict >= REPEATED || frame->number - run->origin <= run->highest;
        foreign += verdict == FOREIGN || follows_flats(lane->feed, run, frame);
    }
    const int most = (3 * lane->held_count + 3) / 4;
    if (2 * foreign > lane->held_count || (is_own && lane->saw_flats && misfits > 0 && behind >= most))
        return false;
    return misfits < most || (is_own && lane->held_count < quorum(lane->feed));
}

/* The held frame that most others agree with, in shape and roughly in number. */
static const struct frame *typical_frame(const struct lane *lane) {
    const struct frame *best = &lane->held[0]->frame;
    for (int i = 0, most = 0; i < lane->held_count; i++) {
        const struct frame *frame = &lane->held[i]->frame;
        int agree = 0;
        for (int k = 0; k < lane->held_count; k++) {
            const struct frame *other = &lane->held[k]->frame;
            agree += same_size(&frame->shape, &other->shape) && frame->wire_type == other->wire_type &&
                     imaxabs(frame->number - other->number) <= lane->feed->options.projections;
        }
        best = agree > most ? frame : best;
        most = agree > most ? agree : most;
    }
    return best;
}

static void fix_origin(struct lane *lane, const struct frame *typical, int64_t earlier_run) {
    struct feed *feed = lane->feed;
    struct run *run = run_of(lane);
    const bool anywhere = counts_from_anywhere(feed, typical);
    for (int i = 0; i < lane->held_count; i++)
        if (lane->held[i]->frame.number >= typical->number - feed->sequence.projections)
            run->origin = min64(run->origin, lane->held[i]->frame.number);
    if (anywhere)
        wait_for_others(lane, -1);
    if ((run = run_of(lane))->has_origin)
        return;
    const struct run *earlier = runs_find(&feed->runs, earlier_run);
    const int64_t gap = earlier && earlier->after_flats > 0 ? run->origin - earlier->after_flats : -1;
    if (!anywhere)
        run->origin = max64(0, feed->options.first_frame);
    else if (gap > 0 && 2 * gap < feed->options.projections)
        run->origin -= gap;
    run->has_origin = true;
}

static void change_run(struct lane *lane, const struct frame *typical) {
    struct runs *runs = &lane->feed->runs;
    const int64_t earlier_run = lane->run;
    struct run *run = run_of(lane);
    do
        run = runs_following(runs, run, typical->series);
    while (run && run->has_origin && !held_fit(lane, run, false));
    run = run ? run : runs_begin(runs, typical);
    lane->run = run->serial;
    lane->highest = lane->disorder = 0;
    if (!run->has_origin)
        fix_origin(lane, typical, earlier_run);
}

void lane_settle(struct lane *lane) {
    if (lane->held_count == 0)
        return;
    const struct frame *typical = typical_frame(lane);
    const bool fit = held_fit(lane, run_of(lane), true);
    if (!fit)
        change_run(lane, typical);
    struct run *run = run_of(lane);
    if (judge(lane, run, typical) == FAR_AHEAD && (!fit || lane->held_count >= quorum(lane->feed)))
        run->highest = typical->number - run->origin;
    for (int i = 0; i < lane->held_count; i++) {
        place(lane, &lane->held[i]->frame);
        message_free(lane->held[i]);
    }
    lane->held_count = 0;
    lane->holds_opening = lane->saw_flats = false;
}

void lane_rest(struct lane *lane) {
    /* A scan may be waiting for frames that fit. The others can wait for more evidence. */
    bool wanted = lane->holds_opening;
    for (int i = 0; i < lane->held_count; i++)
        wanted |= judge(lane, run_of(lane), &lane->held[i]->frame) == FITS;
    const double wait_s = wanted ? SHORT_HOLD_S : feed_idle_s(lane->feed) / 2;
    if (lane->held_count == 0 || silence_s(lane) < wait_s)
        return;
    lane->busy = true;
    lane_settle(lane);
    lane->busy = false;
}

static void take_numbered(struct lane *lane, struct message *message) {
    const struct frame *frame = &message->frame;
    const struct run *run = run_of(lane);
    const enum verdict verdict = judge(lane, run, frame);
    const bool opens = verdict == FOREIGN || lane->saw_flats || follows_flats(lane->feed, run, frame);
    const bool unusually_late =
        lane->highest - (frame->number - run->origin) > 2 * lane->disorder + quorum(lane->feed);
    /* One odd frame is soon outvoted, but after two the numbers may have started again. */
    if (!opens && verdict == FITS && !unusually_late && lane->held_count < 2 && !lane->holds_opening) {
        lane_settle(lane);
        place(lane, frame);
        message_free(message);
        return;
    }
    lane->holds_opening |= opens;
    lane->held[lane->held_count++] = message;
    if (lane->held_count >= quorum(lane->feed))
        lane_settle(lane);
}

static void take_event(struct lane *lane, const struct frame *frame) {
    struct feed *feed = lane->feed;
    lane_settle(lane);
    if (frame->event == EVENT_START) {
        json_decref(feed->start);
        feed->start = json_incref(frame->header);
    } else if (run_of(lane)->series == frame->series) {
        wait_for_others(lane, INT64_MAX);
        cutter_close_before(feed, lane->run + 1);
    }
}

void lane_take(struct lane *lane, struct message *message) {
    struct feed *feed = lane->feed;
    const struct frame *frame = &message->frame;
    const bool commanded = lane->run < feed->runs.oldest;
    if (commanded || (lane->held_count > 0 && lane->held[0]->frame.series != frame->series))
        lane_settle(lane);
    lane->run = max64(lane->run, feed->runs.oldest);
    const int stack = frame->stack == STACK_UNKNOWN ? feed->commanded_stack : frame->stack;
    if (frame->event != EVENT_IMAGE) {
        take_event(lane, frame);
    } else if (is_counted(feed) || stack == STACK_PROJECTIONS) {
        take_numbered(lane, message);
        return;
    } else {
        /* A flat that the first projections have overtaken still belongs to their scan. */
        if (!lane->saw_flats)
            lane_settle(lane);
        struct run *run = run_of(lane);
        run->after_flats = max64(run->after_flats, frame->number + 1);
        lane->saw_flats = true;
        add_reference(lane, frame, stack, (struct range){0, 0});
    }
    message_free(message);
}
