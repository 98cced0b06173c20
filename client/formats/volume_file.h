/* A volume in files, as a source: its slices are the rows, and their lines the frames. It has no angles. */
#pragma once

#include "client/formats/source.h"

/* `path` is an HDF5 file with /exchange/data, FILE::DATASET, or a TIFF file, folder or pattern.
 * Call source_close even after a failure. */

/* Integers that tomoctl wrote are read as the values that they stand for. If those are not per voxel, the
 * source's settings have the unit. Its pixel_size is a voxel's side. */
bool volume_open(struct source *source, const char *path, struct error *error);
/* As uint8: 1 where a voxel is not zero. */
bool volume_open_mask(struct source *source, const char *path, struct error *error);
