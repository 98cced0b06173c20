/* The HDF5 filters that are undone here, and not by the library, which does one thing at a time. */
#pragma once

#include "client/formats/hdf5_util.h"

#define MOST_FILTERS 2

/* In the order of writing. Only the last may change a chunk's size. */
struct filters {
    int count;
    struct filter_step {
        const struct filter *filter;
        int element_bytes;
    } steps[MOST_FILTERS];
};

/* False if the dataset's creation properties have filters that only the library can undo. */
bool filters_study(struct filters *filters, hid_t layout);
bool filters_have_bitshuffle_zstd(hid_t layout);

struct packed_chunk {
    uint8_t *bytes; /* with room for the unpacked chunk too. Undoing overwrites them */
    int64_t size;
    uint32_t skipped; /* a bit for each filter that was not applied to it */
};

/* `out` has room for the chunk's `bytes`. Only the `wanted` ones are sure to be filled. */
bool filters_undo(const struct filters *filters, struct packed_chunk packed, uint8_t *out, int64_t bytes,
                  struct range wanted, struct error *error);
