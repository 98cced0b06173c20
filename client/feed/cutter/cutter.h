/* Decides which scan each frame belongs to. It is a pure function of the frames' headers and the time:
 * nothing here locks, waits, reads a clock or sees a pixel.
 *
 * Each endpoint offers its messages to a *track*, and asks for their verdicts in turn. A frame that simply
 * follows the last gets one at once. Any other is held until those after it, and the other tracks, show what
 * it is (judge.c). It may begin a new *run*, whose origin is then settled (origin.c). */
#pragma once

#include "client/feed/cutter/origin.h"
#include "client/feed/cutter/run.h"
#include "client/feed/cutter/sequence.h"
#include "client/feed/cutter/track.h"

/* What the stream has shown of itself. */
struct habits {
    int64_t disorder; /* how late its frames have come */
    bool restarts;    /* its numbers have started again */
    enum labels {
        LABELS_UNTRIED,
        LABELS_DIFFER,
        LABELS_REPEAT,
        LABELS_RESTLESS
    } labels;       /* from scan to scan */
    int label_cuts; /* in a row, in mid-scan */
};

struct cutter {
    /* The caller sets these. */
    struct sequence sequence;
    int64_t first_frame; /* -1 if it is not given */
    bool is_counted;     /* flats and darks are known by their numbers */
    bool is_endless;     /* the sample turns on, so a scan may begin anywhere */
    bool drops;          /* the sender does not wait for a feed that is slow */

    struct track *tracks;
    int track_count;
    struct runs runs;
    struct habits habits;
    struct landmarks landmarks;
    bool is_hurried; /* no more frames are coming, so nothing is waited for */
};

enum doubt {
    DOUBT_NONE,
    DOUBT_JOINED, /* the frame may be of a later scan than those before it */
    DOUBT_CUT     /* it begins a scan, but may be of the one before */
};

struct verdict {
    struct clue clue;
    enum fit fit; /* a numbered frame that does not fit is dropped */
    struct run *run;
    int64_t position;
    enum doubt doubt;
};

bool cutter_init(struct cutter *cutter, int tracks, double now, struct error *error);
void cutter_free(struct cutter *cutter);

/* The track must hold fewer than MAX_HELD. */
void cutter_offer(struct cutter *cutter, int track, const struct clue *clue, double now);
/* The track's socket is empty. Say so ten times a second while it is. */
void cutter_rest(struct cutter *cutter, int track, double now);
/* For the track's oldest message. False if there is none, or it has to wait. */
bool cutter_next(struct cutter *cutter, int track, struct verdict *verdict);

/* What comes next is another acquisition. */
void cutter_break(struct cutter *cutter);
/* The scan at this position has ended, and takes no more frames. */
void cutter_close(struct cutter *cutter, int64_t run, int64_t first);
/* Goes on from a scan of an earlier feed, whose frames are like `last`. */
struct run *cutter_resume(struct cutter *cutter, const struct clue *last, int64_t origin, int64_t first,
                          const bool *arrived, double fed_at);

/* For how long no track has had a message. */
double cutter_silence_s(const struct cutter *cutter);
bool cutter_holds_any(const struct cutter *cutter);

static inline bool cutter_counts_from_anywhere(const struct cutter *cutter, const struct clue *clue) {
    return cutter->first_frame < 0 && !clue->counts_from_zero;
}
