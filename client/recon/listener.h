/* How client/recon tells its caller what happens. It never prints. The functions take the listener itself,
 * which may begin a larger struct. */
#pragma once

#include <tomod.h>

#include "proto/error.h"

struct progress {
    int64_t done, total;
    const char *things;     /* such as "slices" */
    tomod_job_progress job; /* the daemon's own account; it has no iteration unless the method iterates */
    double elapsed_s;
    double share; /* of the work, where the things differ in size; else 0 */
};

/* An iterative job works for long before its first slice. */
static inline double progress_share(const struct progress *progress) {
    return progress->job.iteration > 0 ? progress->job.done
           : progress->share > 0       ? progress->share
                                       : (double)progress->done / (double)progress->total;
}

struct listener {
    /* Of the input's files, as soon as they are open. A job's warnings are in its report. May be NULL. */
    void (*warn)(const struct listener *listener, const char *code, const char *text);
    /* About ten times a second, and with NULL at the end. */
    void (*progress)(const struct listener *listener, const struct progress *progress);
    /* Any thread may ask. False cancels the work, with this error. */
    bool (*goes_on)(const struct listener *listener, struct error *error);
};
