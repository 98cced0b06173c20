/* The three files of a raw volume. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct raw_names {
    char voxels[PATH_MAX], header[PATH_MAX], record[PATH_MAX];
};

/* From NAME.vgi, NAME.raw or NAME.vol. False for any other path. */
bool raw_names_for(struct raw_names *names, const char *path);
