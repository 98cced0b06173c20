/* Smaller and smaller copies of a volume, made while its planes go by in any order. A voxel is the mean of
 * eight of the level before, or of those that are left at an odd end. */
#pragma once

#include <pthread.h>

#include "client/formats/volume.h"

#define MOST_VOLUME_LEVELS 17

/* Several threads may call it at once. */
typedef bool level_writer(void *context, int level, int64_t plane, const void *pixels, struct error *error);

/* Starts zeroed. */
struct levels {
    int count; /* with the volume itself, which is level 0 */
    struct level {
        struct volume volume;
        float **waiting; /* for each plane, the half that came first */
        float *spare;    /* a list of unused planes, since fresh pages cost as much as writing does */
    } list[MOST_VOLUME_LEVELS];
    pthread_mutex_t mutex;
};

/* Unless it `is_wanted`, it has only level 0. Call levels_free even after a failure. */
bool levels_begin(struct levels *levels, const struct volume *volume, bool is_wanted, struct error *error);
/* Takes a plane of level 0, and writes those of the others that it completes. */
bool levels_add(struct levels *levels, int64_t plane, const void *pixels, level_writer *write, void *context,
                struct error *error);
void levels_free(struct levels *levels);
