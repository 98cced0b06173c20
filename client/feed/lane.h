/* One endpoint's thread. It receives messages, offers them to the cutter, and carries out its verdicts. */
#pragma once

#include <zmq.h>

#include "client/feed/feed.h"

struct message {
    zmq_msg_t parts[2];
    struct frame frame;
};

struct lane {
    struct feed *feed;
    int index;
    struct endpoint *endpoint;
    void *monitor;
    bool was_cut;
    bool has_heard; /* since the last cut */
    int queue_frames;
};

/* The sockets, in receiver.c. */
bool lanes_open(struct feed *feed, struct error *error);
void lanes_close(struct feed *feed);
void message_free(struct message *message);

/* The rest need the feed's mutex, and may let go of it meanwhile. */

/* Takes over the message. */
void lane_take(struct lane *lane, struct message *message);
/* Carries out what the cutter can decide by now. Returns how many messages it still holds. */
int lane_settle(struct lane *lane);
