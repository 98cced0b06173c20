#include "client/feed/cuts.h"

#include <inttypes.h>
#include <math.h>

#include "client/feed/cut.h"
#include "client/feed/dectris.h"
#include "client/feed/rolling.h"

#define MAX_OPEN_SCANS 3
#define STRAGGLER_S 1
#define STRAGGLER_INTERVALS 10
/* One frame says nothing of how slow the detector is. */
#define FIRST_FRAME_IDLE_S 600

static struct cut *find_cut(const struct feed *feed, int64_t run, int64_t first) {
    struct cut *cut = feed->cuts;
    while (cut && (cut->run != run || cut->first != first || cut->closing))
        cut = cut->next;
    return cut;
}

static void close_cut(struct feed *feed, struct cut *cut) {
    const struct run *run = runs_find(&feed->cutter.runs, cut->run);
    if (cut->closing)
        return;
    cutter_close(&feed->cutter, cut->run, cut->first);
    cut->is_guessed = run ? run->is_guessed : cut->is_guessed;
    cut->closing = true;
    pthread_cond_signal(&feed->scan_changed);
}

void cuts_close_before(struct feed *feed, int64_t run) {
    for (struct cut *cut = feed->cuts; cut; cut = cut->next)
        if (cut->run < run)
            close_cut(feed, cut);
}

static void note_skipped_scans(struct feed *feed, const struct run *run, struct cut *cut) {
    const bool goes_on = feed->furthest.run == run->serial && feed->cutter.sequence.count == 1;
    const int64_t skipped = goes_on ? max64(0, cut->first - feed->furthest.position) : 0;
    journal_note(&feed->journal, TROUBLE_MISSING, skipped,
                 "none of the frames %" PRId64 ":%" PRId64 " has come", run->origin + cut->first - skipped,
                 run->origin + cut->first);
    if (feed->has_restarted) {
        cut->restart_at = 0;
        cut->skipped = skipped;
    }
    feed->furthest = (struct spot){run->serial, run->next_scan};
}

static void append(struct feed *feed, struct cut *cut) {
    struct cut **end = &feed->cuts;
    int open = 0;
    for (; *end; end = &(*end)->next)
        open += !(*end)->closing;
    for (struct cut *old = feed->cuts; old && open >= MAX_OPEN_SCANS; old = old->next) {
        open -= !old->closing;
        close_cut(feed, old);
    }
    *end = cut;
}

static struct cut *open_cut(struct feed *feed, const struct verdict *verdict, int64_t first,
                            const struct frame *frame) {
    struct cut *cut = cut_new(feed, verdict->run, first);
    if (cut)
        note_skipped_scans(feed, verdict->run, cut);
    if (cut && !cut_plan(feed, cut, verdict, frame)) {
        cut_free(cut);
        return NULL;
    }
    if (cut)
        append(feed, cut);
    return cut;
}

bool cuts_resume(struct feed *feed, const struct run *run, int64_t first, tomod_scan *scan,
                 const bool *arrived, bool has_means, int64_t skipped) {
    struct cut *cut = cut_new(feed, run, first);
    if (!cut)
        return false;
    cut->shape = run->shape;
    cut->skipped = skipped;
    cut->restart_at = run->highest + 1 - first;
    for (int64_t i = 0; i < feed->options.projections; i++)
        cut->frames += cut->arrived[i] = arrived[i];
    delivery_resume(&feed->outlet, &cut->delivery, scan, arrived, has_means);
    if (!has_means)
        cut_await_takes(feed, cut);
    append(feed, cut);
    return true;
}

void cuts_note_doubt(struct feed *feed, const struct verdict *verdict) {
    if (verdict->doubt == DOUBT_NONE || verdict->position < 0)
        return;
    const int64_t first = sequence_locate(&feed->cutter.sequence, verdict->position).positions.first;
    const int64_t serial = verdict->run->serial;
    cut_warn_of_doubt(feed, find_cut(feed, serial, first), verdict->doubt, verdict->position - first);
    for (struct cut *cut = feed->cuts; cut && verdict->doubt == DOUBT_CUT; cut = cut->next)
        if (cut->run == serial - 1 && !cut->closing && cut->frames < feed->options.projections)
            cut_warn_of_doubt(feed, cut, DOUBT_CUT, verdict->position - first);
}

/* NULL if the frame is dropped. */
static struct cut *cut_for(struct feed *feed, const struct verdict *verdict, const struct frame *frame) {
    const int64_t first = sequence_locate(&feed->cutter.sequence, verdict->position).positions.first;
    const bool enough = feed->scans_opened == feed->options.count;
    struct cut *cut = find_cut(feed, verdict->run->serial, first);
    if (!cut && (enough || !(cut = open_cut(feed, verdict, first, frame)))) {
        journal_note(&feed->journal, TROUBLE_NOT_STORED, 1, "%s",
                     enough ? "they came after the last scan that --count allows" : "out of memory");
        return NULL;
    }
    if (cut->shape.pixel_type != frame->shape.pixel_type) {
        journal_note(&feed->journal, TROUBLE_WRONG_SHAPE, 1, "frame %" PRId64 " is %s, unlike scan '%s'",
                     frame->number, frame->wire_type->name, cut->delivery.name);
        return NULL;
    }
    feed->scans_opened += !cut->is_counted;
    feed->has_restarted = false;
    cut->is_counted = true;
    cut->is_guessed = verdict->run->is_guessed;
    cuts_note_doubt(feed, verdict);
    return cut;
}

void cuts_take(struct feed *feed, const struct verdict *verdict, const struct frame *frame) {
    const double angle_rad = feed->options.frame.angle_key[0]
                                 ? frame->angle_rad
                                 : dectris_angle_rad(feed_start_of(feed, frame), frame->number);
    const bool has_angle = feed->angles_rad || !isnan(angle_rad);
    struct cut *cut = has_angle ? cut_for(feed, verdict, frame) : NULL;
    struct error error;
    journal_note(&feed->journal, TROUBLE_BAD, !has_angle,
                 "frame %" PRId64 " has no angle: see --angles and --angle-key", frame->number);
    if (!cut) {
        run_set(verdict->run, verdict->position, RECORD_FREE);
        return;
    }
    const int64_t index = verdict->position - cut->first;
    const bool is_first = cut->frames == 0;
    cut->arrived[index] = true;
    if (++cut->frames > 1 && !cut->delivery.is_resumed)
        feed->interval_s = (now_s() - cut->opened_at) / (double)(cut->frames - 1);
    cut->users++;

    pthread_mutex_unlock(&feed->mutex);
    const double *angle = !feed->angles_rad ? &angle_rad : cut->rolling ? &cut->angles_rad[index] : NULL;
    const bool ok = delivery_send(&feed->outlet, cut_delivery(cut), frame,
                                  cut->rolling ? verdict->position : index, angle, &error);
    pthread_mutex_lock(&feed->mutex);

    /* If the feed dies now, the next one cannot send them. */
    if (is_first && cut_has_takes(feed, cut))
        cut_send_means(feed, cut, false);
    cut->users--;
    cut->fed_at = now_s();
    if (!ok) {
        struct run *run = runs_find(&feed->cutter.runs, cut->run);
        journal_note(&feed->journal, TROUBLE_BAD, 1, "frame %" PRId64 ": %s", frame->number, error.text);
        cut->arrived[index] = false;
        cut->frames--;
        if (run)
            run_set(run, verdict->position, cut->closing ? RECORD_CLOSED : RECORD_FREE);
    }
    if (cut->frames == feed->options.projections || cut->closing)
        pthread_cond_signal(&feed->scan_changed);
}

static bool is_over(struct feed *feed, const struct cut *cut) {
    const int64_t count = feed->options.projections;
    const struct run *run = runs_find(&feed->cutter.runs, cut->run);
    int64_t later_frames = 0;
    for (const struct cut *later = cut->next; later; later = later->next)
        later_frames += later->frames;
    if (cut->users > 0)
        return false;
    /* What follows a scan may yet show that it began where it was thought to. */
    const bool awaits_proof = run && run->is_guessed && (!cut->next || run->proven_at > 0);
    const bool is_left_behind = feed->lane_count == 1 && cut->next && cut->next->run != cut->run &&
                                !awaits_proof && later_frames > MAX_HELD + 2 * feed->cutter.habits.disorder;
    if ((cut->frames == count && cut_has_takes(feed, cut) && !awaits_proof) || is_left_behind ||
        2 * later_frames > count)
        return true;
    /* While lanes are at work, its frames may only be waiting in a queue. */
    const double silence_s = cutter_holds_any(&feed->cutter) ? 0 : cutter_silence_s(&feed->cutter);
    const double quiet_s = fmin(now_s() - cut->fed_at, cut->next ? INFINITY : silence_s);
    if (!isnan(feed->options.idle_s))
        return quiet_s > feed->options.idle_s;
    if (cut->next || (cut_has_takes(feed, cut) && cut->arrived[count - 1] && 10 * cut->frames >= 9 * count))
        return quiet_s > STRAGGLER_S + STRAGGLER_INTERVALS * feed->interval_s;
    return quiet_s > (cut->frames == 1 && feed->interval_s == 0 ? FIRST_FRAME_IDLE_S : feed_idle_s(feed));
}

static void end_cut(struct feed *feed, struct cut *cut) {
    pthread_mutex_unlock(&feed->mutex);

    cut_warn_of_losses(feed, cut);
    const int64_t stored = cut->rolling ? atomic_exchange(&cut->rolling->delivery.sent, 0)
                                        : delivery_end(&feed->outlet, &cut->delivery);
    if (!feed->options.quiet && !cut->rolling)
        feed->journal.say("scan '%s' has ended with %" PRId64 " of %" PRId64 " projections",
                          cut->delivery.name, stored, feed->options.projections);
    pthread_mutex_lock(&feed->mutex);
    struct cut **at = &feed->cuts;
    while (*at != cut)
        at = &(*at)->next;
    *at = cut->next;
    feed->scans_ended += cut->is_counted;
    feed->frames_stored += stored;
    if (cut->rolling)
        cut->rolling->cuts--;
    cut_free(cut);
}

bool cuts_tend(struct feed *feed) {
    rolling_end_unused(feed, false);
    for (struct cut *cut = feed->cuts; cut; cut = cut->next) {
        if (!cut->closing && is_over(feed, cut))
            close_cut(feed, cut);
        const bool ending = cut->closing && cut->users == 0;
        if (ending) {
            pthread_mutex_unlock(&feed->mutex);
            delivery_flush(&feed->outlet, cut_delivery(cut));
            pthread_mutex_lock(&feed->mutex);
        }
        if (ending || cut_has_takes(feed, cut))
            cut_send_means(feed, cut, ending);
        if (ending) {
            end_cut(feed, cut);
            return true;
        }
    }
    return false;
}
