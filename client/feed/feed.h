/* Turns a detector's stream into scans.
 *
 * Each endpoint has a *lane* (lane.c): a thread that receives, asks the *cutter* (cutter/) which scan a frame
 * belongs to, and decodes it straight into the daemon's ring. Each scan is a *cut* (cuts.c), which is given
 * its flats and darks (takes.c). One mutex guards these decisions. Pixels move without it. */
#pragma once

#include <limits.h>

#include "client/feed/cutter/cutter.h"
#include "client/feed/endpoints.h"
#include "client/feed/outlet.h"
#include "client/feed/takes.h"

enum { SOCKET_PULL, SOCKET_SUB };

struct feed_options {
    struct endpoint_options endpoints;
    struct frame_options frame;
    int socket;
    int64_t projections, ring, first_frame, count, queue;
    char poses[PATH_MAX], shifts[PATH_MAX];
    char angles[PATH_MAX], sequence[512], control[512], name[MAX_NAME_BYTES + 1];
    char source[MAX_NAME_BYTES + 1];
    bool angles_inclusive, continuous, quiet;
    double no_data, idle_s, wait_s;
};
extern const struct field feed_fields[];

struct feed {
    /* The caller sets these, and the journal's `say`, and the outlet's `connect` and `context`. */
    struct feed_options options;
    json_t *settings; /* the scans' defaults, as text */
    const char *server;
    struct journal journal;
    struct outlet outlet;

    struct settings parsed_settings;
    struct stated_motion motion;
    const double *angles_rad; /* the motion's; NULL if the stream has them */
    struct endpoints endpoints;
    struct endpoint control;
    struct lane *lanes;
    int lane_count, source_lock;

    pthread_mutex_t mutex;
    pthread_cond_t lane_moved, scan_changed;
    struct cutter cutter;
    struct takes takes;
    struct cut *cuts;              /* the scans that have not ended, oldest first */
    struct rolling *rolling_scans; /* newest first */
    int commanded_stack;
    json_t *start;        /* the newest series' start message */
    double interval_s;    /* between frames, lately */
    struct spot furthest; /* the end of the furthest scan */
    bool has_restarted;   /* and no projection has come since */
    struct loan {         /* what the daemon has from before the restart */
        struct frame_shape shape;
        bool has_flats, has_darks;
    } loan;
    int64_t last_number; /* in the scans' names */
    int64_t scans_opened, scans_ended, frames_stored;
};

/* Checks the options. Call feed_close in any case. */
bool feed_prepare(struct feed *feed, struct error *error);
/* Whether a job with nothing but the feed's settings could be made of frames of this size. */
bool feed_settings_suit(const struct feed *feed, int64_t rows, int64_t columns, struct error *error);
/* Reaches the daemon, and opens the endpoints. */
bool feed_open(struct feed *feed, struct error *error);

/* Each waits a moment at most for work. Call each in a loop, on a thread of its own, and one for each lane.
 */
void feed_receive(struct feed *feed, int lane);
void feed_take_command(struct feed *feed);
void feed_tend_scans(struct feed *feed);

/* Whether it has made `count` scans, or was told to stop. */
bool feed_is_done(struct feed *feed);
void feed_stop(struct feed *feed);
/* Ends the open scans, and tells what is untold. The threads must have ended. */
void feed_close(struct feed *feed);

/* A new object with the counts of scans, frames and troubles. */
json_t *feed_totals(struct feed *feed);

static inline double feed_no_data(const struct feed *feed, const struct frame *frame) {
    return isnan(feed->options.no_data) ? frame->no_data : feed->options.no_data;
}

/* The rest need the mutex. */

/* How long a pause must be to end a scan, or a set of flats. */
double feed_idle_s(const struct feed *feed);
/* Waits a moment at most. */
void feed_wait(struct feed *feed, pthread_cond_t *condition);
