/* What the cutter knows of one message. */
#pragma once

#include "client/feed/frame.h"

struct clue {
    int event;
    int stack; /* STACK_PROJECTIONS for any frame that is placed by its number */
    int64_t number, series;
    bool counts_from_zero, is_mean;
    struct frame_shape shape;
    uint64_t label;            /* a hash of the header's values in the scan's name; 0 if there are none */
    uint64_t texts;            /* a hash of all its texts */
    double angle_rad, stamp_s; /* NaN if the header does not say */
    void *message;             /* the caller's */

    /* The cutter adds what lay between the lane's last projection and this one. */
    bool follows_flats, follows_restart;
    bool is_fresh;  /* it was waited for, so it was sent just now */
    double pause_s; /* at least so long lay between them */
    double span_s;  /* and at most so long, since frames may wait in a queue */
    double lull_s;  /* for so long nothing came on any lane */
};
