/* A cut is a part of a volume that is quick to make and to look at: a plane, or all of it in coarse voxels.
 */
#pragma once

#include "client/recon/download.h"
#include "proto/settings.h"

enum { CUT_XY, CUT_XZ, CUT_YZ, CUT_VOLUME };
#define CUT_VOLUME_SIDE 256

struct cut {
    int kind;
    /* For xy, one of the extent's levels. For xz a row of the whole slice, and for yz a column. -1 is the
     * middle. */
    int64_t position;
    int64_t time; /* of a series */

    /* An iterative method's result depends on how much it solves for. Its job then makes more than the cut,
     * which is this slice, row or column of it; else this is -1. */
    int64_t picked;
};

/* What there is to cut. */
struct extent {
    struct settings settings;
    int64_t frames, columns; /* of the scan */
    bool slices_are_rows;
    struct range levels; /* detector rows if slices are rows, and otherwise slices */
};

/* Changes `values`, the settings of the whole volume, to those of the cut's job. Settles the cut's position,
 * and brings it within the volume. */
bool cut_apply(struct cut *cut, const struct extent *extent, json_t *values, struct error *error);

struct cut_reader {
    /* Once the job has started. `info` is of the cut. */
    bool (*begin)(void *context, tomod_job *job, const tomod_job_info *info, struct error *error);
    slice_writer *write;
    void *context;
};
/* Reads the cut's job, which may be NULL after a failure. Closes it, and finishes the crew. Returns its
 * report as a new object, or NULL. */
json_t *cut_read_job(tomod_job *job, const struct cut *cut, const struct cut_reader *reader,
                     struct crew *crew, struct error *error);
