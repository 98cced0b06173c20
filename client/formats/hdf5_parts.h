/* A volume's slices dealt out in turn to several HDF5 files, so that threads which write neighbouring slices
 * do not wait for one file's lock. A virtual dataset joins them.
 *
 * Their folder lies beside the volume's file, and has a new name each time. So renaming that file replaces
 * the whole volume at once, and an older file can never show newer parts. */
#pragma once

#include "client/formats/draft.h"
#include "client/formats/hdf5_util.h"

/* More than there are writers. A reader holds them all open, so not many more. */
#define MOST_PARTS 32

/* Starts zeroed. */
struct parts {
    struct draft draft; /* the folder */
    const char *id;
    int count, open_count;
    int64_t slice_bytes;
    struct {
        int fd;
        int64_t offset;
    } files[MOST_PARTS];
};

/* Call parts_free even after a failure. */
bool parts_begin(struct parts *parts, const struct draft *volume, struct error *error);
/* Makes the parts, and in `file` the virtual dataset at `path`. */
bool parts_lay_out(struct parts *parts, hid_t file, const char *path, int pixel_type, const int64_t shape[3],
                   struct error *error);
/* `index` counts from the volume's first slice. Several threads may call it at once. */
bool parts_write(const struct parts *parts, int64_t index, const void *pixels, struct error *error);
bool parts_close_files(struct parts *parts, struct error *error);
/* Removes the folder, unless its draft was published. Accepts NULL. */
void parts_free(struct parts *parts);

/* Finds the folder that belongs to an existing volume, or leaves "". Fails if it holds anything but parts. */
bool parts_find(const char *volume_path, char folder[PATH_MAX], struct error *error);
