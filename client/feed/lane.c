#include "client/feed/lane.h"

#include <inttypes.h>
#include <math.h>

#include "client/feed/cuts.h"
#include "client/feed/name.h"
#include "proto/pixels.h"

static void add_reference(struct feed *feed, const struct frame *frame, int stack, int64_t run,
                          struct range positions) {
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    const struct take *latest = feed->takes.kept[stack][0];
    const bool odd = latest && !latest->finished && !same_size(&latest->shape, &frame->shape);
    /* A sender that gives means knows better which frames were true flats. */
    if (latest && latest->is_mean && !frame->is_mean && same_size(&latest->shape, &frame->shape))
        return;
    if (frame->is_mean)
        takes_finish(&feed->takes, stack);
    struct take *take = takes_filling(&feed->takes, stack, &frame->shape, run, positions, feed_idle_s(feed));
    if (take && frame->is_mean)
        take->finished = take->is_mean = true;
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

static void refuse(struct feed *feed, const struct frame *frame, enum fit fit) {
    if (fit == WRONG_SHAPE)
        journal_note(&feed->journal, TROUBLE_WRONG_SHAPE, 1,
                     "frame %" PRId64 " is %" PRId64 " x %" PRId64 " %s, unlike those around it",
                     frame->number, frame->shape.rows, frame->shape.columns, frame->wire_type->name);
    else if (fit == REPEATED)
        journal_note(&feed->journal, TROUBLE_REPEATED, 1, "frame %" PRId64 " had come before", frame->number);
    else if (fit == FAR_AHEAD)
        journal_note(&feed->journal, TROUBLE_STRAY, 1, "frame %" PRId64 " is far from those around it",
                     frame->number);
    else
        journal_note(&feed->journal, TROUBLE_LATE, 1,
                     "frame %" PRId64 " is of a scan that has ended, or before the first", frame->number);
}

static void take_numbered(struct feed *feed, const struct verdict *verdict, const struct frame *frame) {
    if (verdict->fit != FITS) {
        refuse(feed, frame, verdict->fit);
        cuts_note_doubt(feed, verdict);
        return;
    }
    const struct stretch stretch = sequence_locate(&feed->cutter.sequence, verdict->position);
    if (stretch.stack == STACK_PROJECTIONS)
        cuts_take(feed, verdict, frame);
    else if (stretch.stack != STACK_SKIPPED)
        add_reference(feed, frame, stretch.stack, verdict->run->serial, stretch.positions);
}

static void carry_out(struct feed *feed, const struct verdict *verdict, const struct frame *frame) {
    if (frame->event == EVENT_START) {
        json_decref(feed->start);
        feed->start = json_incref(frame->header);
    } else if (frame->event == EVENT_END) {
        cuts_close_before(feed, verdict->run ? verdict->run->serial + 1 : 0);
    } else if (verdict->clue.stack == STACK_PROJECTIONS) {
        take_numbered(feed, verdict, frame);
    } else {
        add_reference(feed, frame, verdict->clue.stack, 0, (struct range){0, 0});
    }
}

int lane_settle(struct lane *lane) {
    struct feed *feed = lane->feed;
    const struct track *track = &feed->cutter.tracks[lane->index];
    const struct spot awaited = track->awaited;
    for (struct verdict verdict; cutter_next(&feed->cutter, lane->index, &verdict);) {
        struct message *message = verdict.clue.message;
        pthread_cond_broadcast(&feed->lane_moved);
        carry_out(feed, &verdict, &message->frame);
        message_free(message);
    }
    if (awaited.run != track->awaited.run || awaited.position != track->awaited.position)
        pthread_cond_broadcast(&feed->lane_moved);
    return track->count;
}

void lane_take(struct lane *lane, struct message *message) {
    struct feed *feed = lane->feed;
    const struct frame *frame = &message->frame;
    const json_t *stamp = json_object_get(frame->header, "timeStamp");
    const struct clue clue = {
        .event = frame->event,
        .stack = feed->cutter.is_counted         ? STACK_PROJECTIONS
                 : frame->stack != STACK_UNKNOWN ? frame->stack
                                                 : feed->commanded_stack,
        .number = frame->number,
        .series = frame->series,
        .counts_from_zero = frame->counts_from_zero,
        .is_mean = frame->is_mean,
        .shape = frame->shape,
        /* A series says all that these could, and counted flats may differ from their scan in them. */
        .label = frame->series == NO_SERIES && !feed->cutter.is_counted
                     ? name_label(feed->options.name, frame->header)
                     : 0,
        .texts = header_hash_texts(frame->header),
        .angle_rad = frame->angle_rad,
        .stamp_s = json_is_number(stamp) ? json_number_value(stamp) : NAN,
        .message = message};
    cutter_offer(&feed->cutter, lane->index, &clue, now_s());
}
