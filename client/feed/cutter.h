/* Cuts runs into held scans, and ends them. Lanes hand over projections by run and position alone.
 *
 * All need the feed's mutex, and may let go of it meanwhile. */
#pragma once

#include "client/feed/feed.h"

/* Whether the scan that begins at this position is open. */
bool cutter_has_scan(const struct feed *feed, int64_t run, int64_t first);

/* Takes a projection that fits the run. */
void cutter_take(struct feed *feed, struct run *run, const struct frame *frame);

/* Has the scans of earlier runs ended. */
void cutter_close_before(struct feed *feed, int64_t run);

/* Sends the flats and darks that are due, and ends a scan that is over. True if it did end one. */
bool cutter_tend(struct feed *feed);
