/* A scan's projections and sinograms, straight from its files. Counts become transmission if it has flats. */
#pragma once

#include "client/workbench/dataset.h"

/* Starts zeroed. */
struct frames {
    float *means; /* the flat and then the dark, once a picture has needed them */
};

json_t *frames_draw(struct frames *frames, struct input *input, const struct wish *wish, struct image *image,
                    struct error *error);
void frames_forget(struct frames *frames);
