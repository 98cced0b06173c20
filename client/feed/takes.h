/* A take is one set of flats or darks, kept as its mean. The feed keeps them, not the daemon, so that they
 * outlast scans and restarts. All of this needs the feed's mutex. */
#pragma once

#include "client/feed/sieve.h"

#define KEPT_TAKES 4

struct take {
    int holders;
    struct frame_shape shape;
    struct sieve *sieve;
    int64_t frames;
    double fed_at;
    bool is_mean;           /* the sender made it */
    bool finished;          /* further frames begin a new take */
    int64_t run;            /* where a sequence has it */
    struct range positions; /* empty without a sequence */
};

struct takes {
    struct take *kept[STACK_COUNT][KEPT_TAKES]; /* the latest first */
    float zinger_ratio;                         /* for flats */
};

/* The caller holds what these return until take_release. NULL if there is none, or memory ran out. */

/* The latest with frames of this size. */
struct take *takes_latest(struct takes *takes, int stack, const struct frame_shape *shape);
struct take *takes_latest_but(struct takes *takes, int stack, const struct frame_shape *shape,
                              const struct take *unwanted);
/* The one that is being filled, which is made if need be. A pause of idle_s finishes one with no positions.
 */
struct take *takes_filling(struct takes *takes, int stack, const struct frame_shape *shape, int64_t run,
                           struct range positions, double idle_s);

/* Accepts NULL. */
void take_release(struct take *take);
void takes_forget(struct takes *takes, int stack, struct take *take);
void takes_finish(struct takes *takes, int stack);
void takes_free(struct takes *takes);
