/* One scan of the stream, from its first frame until it has ended. All of this needs the feed's mutex. */
#pragma once

#include "client/feed/feed.h"

struct cut {
    struct cut *next;
    int64_t run, first;
    struct frame_shape shape;
    struct take *takes[STACK_COUNT];
    struct sample *projection; /* its first */
    struct delivery delivery;
    struct rolling *rolling; /* takes the frames instead */
    double *angles_rad;
    double opened_at, fed_at;
    int users; /* lanes that are sending */
    bool closing, is_counted, is_guessed, is_judged, sends_means;
    int doubts;         /* a bit for each enum doubt that it has warned of */
    int64_t restart_at; /* the first of its frames that a restart may have cost; else -1 */
    int64_t skipped;    /* frames of the scans before it that the restart cost */
    int64_t frames;
    bool *arrived;
};

/* cut_plan.c: what the daemon is told when the scan opens. */
struct cut *cut_new(const struct feed *feed, const struct run *run, int64_t first);
bool cut_plan(struct feed *feed, struct cut *cut, const struct verdict *verdict, const struct frame *frame);
void cut_free(struct cut *cut);
struct delivery *cut_delivery(struct cut *cut);
/* The start message of the frame's series, or NULL. */
json_t *feed_start_of(const struct feed *feed, const struct frame *frame);

/* cut_flats.c */
void cut_choose_takes(struct feed *feed, struct cut *cut);
/* For a resumed scan that lacks its means. */
void cut_await_takes(struct feed *feed, struct cut *cut);
/* Whether its flats and darks have come, or enough of them. */
bool cut_has_takes(const struct feed *feed, const struct cut *cut);
/* It lets go of the mutex meanwhile. With `is_last_chance`, earlier takes stand in for those that never came.
 */
void cut_send_means(struct feed *feed, struct cut *cut, bool is_last_chance);

/* cut_losses.c: its warnings. */
void cut_warn_of_doubt(struct feed *feed, struct cut *cut, enum doubt doubt, int64_t index);
/* A new array of texts such as "0:40,77", each of which fits a warning. */
json_t *lacks_as_lists(const bool *stored, int64_t count);
/* Once it takes no more frames. */
void cut_warn_of_losses(struct feed *feed, struct cut *cut);
