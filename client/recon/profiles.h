/* Projections reduced to their mean attenuation in each column and each row, to see how they move. */
#pragma once

#include "client/formats/source.h"
#include "proto/settings.h"

/* Starts zeroed, but for the first two. The first failure stays in `error`, and all is NaN after it. */
struct profiles {
    struct source *source;
    const struct settings *settings;
    float *planes; /* a frame, its flat and its dark */
    void *stored;
    float **known; /* for each frame: the columns' means and then the rows', or NULL */
    struct error error;
};

/* By how many pixels the second frame's picture lies beyond the first's, up to `reach` either way. NaN if
 * they do not match. */
double profiles_offset(struct profiles *profiles, int way, int64_t first, int64_t second, double reach);
/* The column of a frame's centre of mass. NaN unless there is air at both edges. */
double profiles_centroid(struct profiles *profiles, int64_t frame);
void profiles_free(struct profiles *profiles);
