/* Checks that a dataset's values can really be had. HDF5 itself reads what is absent as zeros. */
#pragma once

#include "client/formats/hdf5_util.h"
#include "client/formats/reel.h"

struct storage {
    int64_t block[2]; /* of a compressed stack: the first two sizes of its chunks */
    bool has_values, has_holes;
    bool is_for_chunks; /* whether hdf5_chunks.h is to read it */
};

/* Fails if a filter's plugin, or a file or dataset behind a virtual dataset, is missing. */
bool hdf5_check_storage(hid_t dataset, const char *name, struct storage *storage, struct findings *findings,
                        struct error *error);
