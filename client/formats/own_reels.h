/* Volumes that are read only as tomoctl writes them. Their planes are the reel's first dimension. */
#pragma once

#include "client/formats/reel.h"
#include "client/formats/volume.h"

/* `volume` is what the record says. These return NULL on failure. */
struct reel *zarr_reel_open(const char *path, const struct volume *volume, struct error *error);
/* The voxels end the file, as in NRRD and raw files. */
struct reel *bare_reel_open(const char *path, const struct volume *volume, struct error *error);
struct reel *hdf5_series_reel_open(const char *path, const struct volume *volume, struct error *error);
