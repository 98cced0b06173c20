/* Keeps a batch's list of scans: finds them, names their outputs, and gives each its row of the table. */
#pragma once

#include "client/batch/batch.h"

/* Fails unless the pattern can name an output. */
bool roster_check_pattern(const struct batch_options *options, struct error *error);
/* Adds the scans that are new, and examines those that are ready. Unless it watches, it refuses inputs that
 * are absent, outputs that clash and rows that suit no scan. */
bool roster_update(struct batch *batch, struct error *error);
void roster_free(struct batch *batch);
