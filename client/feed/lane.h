/* One endpoint's frames on their way to a run.
 *
 * One frame cannot show whether the numbers have started again or it is only a repeat, nor whether the shape
 * has changed or it is only wrong. So a lane holds back a frame that is in doubt, and those after it decide.
 */
#pragma once

#include <zmq.h>

#include "client/feed/feed.h"

#define MAX_HELD 16

struct message {
    zmq_msg_t parts[2];
    struct frame frame;
};

struct lane {
    struct feed *feed;

    /* The lane's own thread's. */
    struct endpoint *endpoint;
    void *monitor;
    bool was_cut;
    bool has_heard; /* since the last cut */
    int queue_frames;
    struct message *held[MAX_HELD];
    int held_count;
    bool holds_opening; /* what is held begins a run, or follows flats */
    bool saw_flats;     /* since its last projection */
    int64_t run, highest;
    int64_t disorder; /* how late its frames have come */

    /* Under the feed's mutex. */
    struct progress {
        int64_t run, position;
    } progress;
    bool busy;
    double heard_at;
};

/* The sockets, in receiver.c. */
bool lanes_open(struct feed *feed, struct error *error);
void lanes_close(struct feed *feed);
void message_free(struct message *message);

/* The rest need the feed's mutex, and may let go of it meanwhile. */

/* Takes over the message. */
void lane_take(struct lane *lane, struct message *message);
/* Nothing has come for a moment. */
void lane_rest(struct lane *lane);
/* Places the frames that are held. */
void lane_settle(struct lane *lane);

/* For how long no lane has had anything to do. */
double lanes_silence_s(const struct feed *feed);
