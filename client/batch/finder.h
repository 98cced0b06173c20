/* Finds the scans that files, folders and patterns stand for. */
#pragma once

#include <jansson.h>

#include "proto/error.h"

struct finder {
    json_t *known; /* an object whose names are paths. Those are not looked at, and new ones are added */
    json_t *found; /* an array, to which the new scans' paths are added */
};

/* A new array with the paths in a folder, but for hidden ones and outputs that are unfinished or parts. */
json_t *finder_list(const char *folder);
/* Whether a folder with these paths is a series of TIFF files and no more. */
bool finder_is_series(const json_t *paths);
bool finder_is_named_hdf5(const char *path);

/* Fails if nothing has that name. What is plainly no scan is passed over. A file with an HDF5 suffix is not
 * opened, since that could keep its writer out. */
bool finder_add(struct finder *finder, const char *operand, struct error *error);
