/* The scans that the cutter has cut: each is opened, given its flats, told what it lacks, and ended.
 *
 * All need the feed's mutex, and may let go of it meanwhile. */
#pragma once

#include "client/feed/feed.h"

/* Takes a projection that fits its run. */
void cuts_take(struct feed *feed, const struct verdict *verdict, const struct frame *frame);
/* Has the frame's scan warn of the verdict's doubt, if it has one. */
void cuts_note_doubt(struct feed *feed, const struct verdict *verdict);
/* Goes on with a scan that an earlier feed left open. True if it has taken over the handle. */
bool cuts_resume(struct feed *feed, const struct run *run, int64_t first, tomod_scan *scan,
                 const bool *arrived, bool has_means, int64_t skipped);

/* Has the scans of earlier runs ended. */
void cuts_close_before(struct feed *feed, int64_t run);

/* Sends the flats and darks that are due, and ends a scan that is over. True if it did end one. */
bool cuts_tend(struct feed *feed);
