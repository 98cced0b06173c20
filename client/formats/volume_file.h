/* A volume in files, as a source: its slices are the rows, and their lines the frames. It has no angles. */
#pragma once

#include "client/formats/source.h"
#include "client/formats/volume.h"

/* `path` is an HDF5 file with /exchange/data, FILE::DATASET, a TIFF file, folder or pattern, or any other
 * volume that tomoctl wrote. Call source_close even after a failure. */

/* Integers that tomoctl wrote are read as the values that they stand for. If those are not per voxel, the
 * source's settings have the unit. Its pixel_size is a voxel's side. */
bool volume_open(struct source *source, const char *path, struct error *error);
/* As uint8: 1 where a voxel is not zero. */
bool volume_open_mask(struct source *source, const char *path, struct error *error);

/* A volume or a series, to be read plane by plane. Starts zeroed. */
struct volume_file {
    const char *path;
    struct source source;
    json_t *record;       /* NULL for another program's */
    struct volume volume; /* with the type that is stored */
};

/* Call volume_file_close even after a failure. */
bool volume_file_open(struct volume_file *file, const char *path, struct error *error);
/* Integers are read as the values that they stand for. Several threads may call it at once. */
bool volume_file_read(struct volume_file *file, int64_t plane, struct range lines, float *out,
                      struct error *error);
void volume_file_close(struct volume_file *file);
