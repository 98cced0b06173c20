/* A volume's dataset with shuffle and gzip, which every HDF5 reader has. The library would compress on one
 * thread at a time, so it is handed finished chunks. */
#pragma once

#include "client/formats/hdf5_util.h"
#include "client/formats/volume.h"

struct packed {
    struct volume volume;
    int64_t chunk_lines;
    hid_t dataset; /* it keeps the file open */
};

/* Closes the space. Call packed_close even after a failure. */
bool packed_create(struct packed *packed, hid_t file, const char *path, const struct volume *volume,
                   hid_t space);
/* Several threads may call it at once. */
bool packed_write(const struct packed *packed, int64_t plane, const void *pixels, struct error *error);
bool packed_close(struct packed *packed, struct error *error);
