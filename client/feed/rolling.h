/* With --ring, the cutter's scans are only bookkeeping: their frames all go to one rolling scan in the
 * daemon, until the run or its flats change. All of this needs the feed's mutex. */
#pragma once

#include "client/feed/feed.h"

struct rolling {
    struct rolling *older;
    int64_t run;
    struct take *takes[STACK_COUNT];
    struct delivery delivery;
    int cuts; /* that still send to it */
};

/* The rolling scan for a cut, which leaves it by counting `cuts` down. A new one takes over the options of
 * `planned`. NULL if memory ran out. */
struct rolling *rolling_join(struct feed *feed, int64_t run, struct take *const *takes,
                             struct delivery *planned);

/* Ends the rolling scans that no cut uses, but the newest only if `all`. It lets go of the mutex meanwhile.
 */
void rolling_end_unused(struct feed *feed, bool all);
