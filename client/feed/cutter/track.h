/* One endpoint's messages that wait for a verdict, and the pace at which they came. */
#pragma once

#include "client/feed/cutter/clue.h"

#define MAX_HELD 16
#define KEPT_INTERVALS 15

struct track {
    int lanes;                  /* that share the stream */
    struct clue held[MAX_HELD]; /* oldest first */
    int count;

    struct clue offered, offered_flat; /* the newest of each */
    bool has_offered, saw_flats, was_restarted;
    double looked_at, empty_at; /* when the caller last looked at its socket, and last found it empty */
    bool is_waiting;
    double came_at, stamp_s; /* of its newest frame */
    double sent_after;       /* the earliest that its newest projection can have been sent */
    double silent_s;         /* since its last message */
    double absent_s;         /* likewise, or since the whole stream went on after a pause */
    double lull_s;           /* of the whole stream, since its last message */
    double intervals[KEPT_INTERVALS];
    int64_t interval_count;

    /* Of the frames that were placed. */
    struct clue last;
    int64_t run, highest; /* -1 until it has one in that run */

    int64_t steady_texts, steady_angles; /* for how many frames */
    double step_rad;                     /* for each number */
    bool is_adrift;                      /* it may be a scan ahead of the others, or behind */
    bool is_past;                        /* its oldest frame is of a later run than the newest */
    struct spot {
        int64_t run, position;
    } awaited; /* where it waits for the others; else run is -1 */
};

void track_push(struct track *track, const struct clue *clue, double now);
struct clue track_pop(struct track *track);
void track_rest(struct track *track, double now);
/* Learns from a frame that was placed. */
void track_follow(struct track *track, const struct clue *clue);

/* How many of the held frames, from the oldest, are projections with no flat or event between them. */
int track_stretch(const struct track *track);
/* How far those step back, if they do so more often than restarts explain; else 0. */
int64_t track_held_disorder(const struct track *track);

/* The usual time from one number to the next; 0 if it is not known. */
double track_interval_s(const struct track *track);
/* Whether so long a silence is more than its frames' pace explains, over `step` numbers. */
bool track_is_pause(const struct track *track, double silence_s, int64_t step);
/* Whether an even rotation has jumped. */
bool track_angle_breaks(const struct track *track, const struct clue *clue);
