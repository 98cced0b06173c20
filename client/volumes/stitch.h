/* Joins volumes that overlap along the axis. */
#pragma once

#include "client/volumes/remake.h"

#define MOST_STITCHED 256

struct stitching {
    const json_t *paths, *names; /* arrays of texts. The names are for people */
    const double *offsets;       /* about where each one's first slice lies, or NULL */
    struct voxel_form form;      /* as for remake_choose_form */
    double voxel_size_m;         /* NaN for the files' own */
    const struct listener *listener;
};

bool stitch_run(const struct stitching *stitching, struct sink *sink, struct error *error);
