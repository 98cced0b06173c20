/* Writes a scan as a Data Exchange file, in projection order. */
#pragma once

#include "client/formats/draft.h"
#include "client/formats/motion_files.h"
#include "proto/message.h"

struct scan_file {
    struct draft draft;
    struct scan_shape shape; /* flats and darks have the projections' type */
    int fd;
    int64_t offsets[STACK_COUNT];
};

/* What is wrong with this name for such a file, or NULL. */
const char *scan_file_check_name(const char *path);

/* Readers of the scan start from `settings`, which may be NULL if the motion is only angles. Call
 * scan_file_close even after a failure. */
bool scan_file_create(struct scan_file *file, const char *path, bool force, const struct scan_shape *shape,
                      const struct stated_motion *motion, json_t *settings, struct error *error);
/* Writes touching rows of one frame. Several threads may call it at once. */
bool scan_file_write(struct scan_file *file, int stack, int64_t frame, struct range rows, const void *pixels,
                     struct error *error);
bool scan_file_finish(struct scan_file *file, struct error *error);
/* Removes an unfinished file. */
void scan_file_close(struct scan_file *file);
