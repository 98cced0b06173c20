/* Jobs: from the wait for data and a centre, through the scheduler, to the last acknowledged slice. */
#pragma once

#include "daemon/jobs/delivery.h"
#include "daemon/jobs/job_inputs.h"

enum job_phase {
    JOB_WAITING,   /* for its first rows, or its centre */
    JOB_CENTERING, /* a device is finding the scan's centre for it, or looking at the scan, or calibrating it
                    */
    JOB_RUNNING,
    JOB_DONE, /* every slice is computed; some may still be on their way */
    JOB_FAILED,
};

/* What the slabs have reported so far. */
struct job_totals {
    int64_t missing_frames; /* in the slice that lacks the most */
    int64_t missing_flats;  /* and darks, likewise */
    int64_t repaired_pixels, empty_slices;
    double wedge_rad;
    struct interval tv_weights;
    json_t *devices, *kernels;
    struct iteration *iterations; /* of an iterative method: each one's sums over the slabs */
    int64_t slice_iterations;
    double told_at;
};

struct job {
    struct job *next;
    int64_t id, scan_id;
    struct client *reader;    /* NULL once it is closed and only waiting to be freed */
    struct scan *scan;        /* NULL once it has finished with the scan */
    struct job_inputs inputs; /* released with the scan */
    json_t *scan_name, *metadata, *scan_warnings;
    enum job_phase phase;
    struct error failure, refusal; /* the second is the latest reason that a device gave */

    struct recipe recipe;
    double center_confidence; /* NaN if the centre was given */
    struct look look;
    struct calibration calibration;
    json_t *found_shifts; /* as its report has them; or NULL */
    enum inquiry inquiry; /* while it is centering */
    bool states_center_rows, flat_keeps_zingers;
    int64_t center_key;
    bool serves_live;     /* it only finds the centre, and is closed if it stands in a request's way */
    double moved_at;      /* when it last waited for anything but its reader */
    struct range noticed; /* rows that may have become ready */

    struct work work; /* the search for the centre, then the slices */
    uint8_t *states;
    struct delivery delivery;
    struct job_totals totals;
};

struct job *job_create(struct server *server, struct scan *scan, const struct open_job_request *request,
                       struct client *reader, struct error *error);
/* Finds closed jobs too if `reader` is NULL. */
struct job *job_find(struct server *server, const struct client *reader, int64_t id, struct error *error);
void job_fail(struct job *job, const struct error *reason);
void job_close(struct job *job);

bool job_uses(const struct job *job, const struct scan *scan);
/* Whether it has waited only for its reader, for longer than a client may be silent. */
bool job_is_stuck(const struct server *server, const struct job *job);
/* Its scan's space is needed. It lets go at once, unless a device has its slabs. */
void job_give_way(struct server *server, struct job *job);

/* A device's answers. */
void job_take_center(struct server *server, struct job *job, const struct center *center);
void job_take_look(struct server *server, struct job *job, const struct look *look);
void job_take_calibration(struct server *server, struct job *job, const struct calibration *calibration);
void job_take_slab(struct job *job, const struct worker *worker, const struct assignment *slab,
                   const struct slab_result *result);

/* The rows that it still needs: those of its unacknowledged slices, and of its centre. */
struct range job_rows_needed(const struct job *job);
/* How many of them, from the first, must be in a streamed scan's window together. */
int64_t job_rows_at_once(const struct job *job);
/* Whether it has slices, or a centre, that need nothing more from the producer. */
bool job_is_busy(const struct job *job);

void jobs_advance(struct server *server);
/* Whether a job's space waits only for ZeroMQ to let go of it. */
bool jobs_await_the_door(const struct server *server);

/* job_events.c. The event for the phase that the job is in, if that has one. */
void job_tell_phase(const struct job *job);
/* Adds up a slab's iteration, and now and then tells the reader. */
void job_take_iteration(struct job *job, struct range slices, const struct iteration *iteration, double now);
json_t *job_describe(const struct job *job);
