/* A feed leaves a memo in each scan's metadata, from which it takes up the stream after a restart. Its scans
 * all have the same *source*, by which the daemon finds the newest. */
#pragma once

#include "client/feed/feed.h"

/* Settles the feed's source. It is left empty if it would not be this feed's alone. */
void memo_claim_source(struct feed *feed);

/* A new object, for a scan that this frame opens. */
json_t *memo_write(const struct feed *feed, const struct verdict *verdict, int64_t first, int64_t skipped);
/* Takes up the source's newest scan and flats, if there are any. */
void memo_resume(struct feed *feed);
