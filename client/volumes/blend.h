/* The slices of a whole from its placed parts. Where they overlap, each fades out towards its own end. */
#pragma once

#include "client/volumes/part.h"

struct blend {
    struct part *parts;
    int count;
    struct volume volume; /* no part's slices are larger */
};

/* As struct remake has them. The context is a struct blend. */
int64_t blend_scratch_bytes(const struct blend *blend);
bool blend_plane(void *context, void *scratch, int64_t plane, float *out, struct error *error);
