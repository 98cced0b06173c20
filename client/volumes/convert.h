/* A finished volume in another format, type or size. */
#pragma once

#include "client/volumes/remake.h"

struct conversion {
    struct range slices, lines, columns; /* an open end is -1 */
    int64_t bin;
    struct voxel_form form; /* as for remake_choose_form */
    double voxel_size_m;    /* NaN for the file's own */
    const struct listener *listener;
};

/* One that changes nothing. */
struct conversion conversion_plain(const struct listener *listener);
bool convert_run(struct volume_file *file, struct conversion conversion, struct sink *sink,
                 struct error *error);
