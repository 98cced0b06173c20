/* A frame's brightness in a few bands of columns. That is enough to tell a flat from a frame with the sample
 * in it, even where those are the most: tomoscan leaves the camera running while the sample comes back, and
 * after a scan, and marks all that as flats. */
#pragma once

#include "proto/message.h"

#define PROFILE_CELLS 16

struct profile {
    float cells[PROFILE_CELLS], level; /* NaN where there is no value */
};

struct profile profile_of(const float *lines, int64_t rows, int64_t columns);

/* Whether `frame` is `flat` with a sample in it, which may be another than the projection's. */
bool profile_has_shadow(const struct profile *frame, const struct profile *flat,
                        const struct profile *projection);
/* Whether it plainly has the projection's own. This may be asked of a flat from long ago. */
bool profile_has_same_shadow(const struct profile *frame, const struct profile *flat,
                             const struct profile *projection);
