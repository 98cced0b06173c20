/* Works through a batch's scans on one daemon, several at once, so that one is read while another is written.
 */
#pragma once

#include "client/batch/batch.h"

/* These mark the scans that fail, and themselves fail only if the batch cannot go on. */
bool lanes_find_ranges(struct batch *batch, struct error *error);
bool lanes_make_volumes(struct batch *batch, struct error *error);

/* Says why a scan has failed, and puts that in the ledger, unless that is done. */
void lanes_tell_failure(struct batch *batch, struct item *item);
void lanes_disconnect(struct batch *batch);
