/* What the Zarr reader and writer share. */
#pragma once

#include <limits.h>

#include "client/formats/volume.h"

struct chunk_path {
    char text[PATH_MAX + 80];
};
/* Each plane is a chunk. `volume` is the level's own. */
struct chunk_path zarr_chunk_path(const char *folder, int level, const struct volume *volume, int64_t plane);
/* A level's .zarray, as a new object. */
json_t *zarr_describe_array(const struct volume *volume, bool is_compressed);
