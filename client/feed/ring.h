/* With --ring, the cutter's scans are only bookkeeping: their frames all go to one ring scan in the daemon,
 * until the run or its flats change. All of this needs the feed's mutex. */
#ifndef CLIENT_FEED_RING_H
#define CLIENT_FEED_RING_H

#include "client/feed/feed.h"

struct ring {
    struct ring *older;
    int64_t run;
    struct take *takes[STACK_COUNT];
    struct delivery delivery;
    int cuts; /* that still send to it */
};

/* The ring for a cut, which leaves it by counting `cuts` down. A new one takes over the options of `planned`.
 * NULL if memory ran out. */
struct ring *ring_join(struct feed *feed, int64_t run, struct take *const *takes, struct delivery *planned);

/* Ends the rings that no cut uses, but the newest only if `all`. It lets go of the mutex meanwhile. */
void rings_end(struct feed *feed, bool all);

#endif
