/* Gives every part its offset in the whole, from its neighbours and the stage. */
#pragma once

#include "client/volumes/part.h"

/* `sense` is 1 if slices count up with the stage, or 0 if that is not known. It adds warnings to the record.
 * The highest part keeps its own voxels, in the middle of slices of `shape`'s size. */
bool placing_run(struct part *parts, int count, int sense, const struct volume *shape, json_t *record,
                 struct crew *crew, struct error *error);
