/* The feed's way to the daemon. It waits while the daemon is full or away, connects anew after a restart, and
 * tells the journal of every frame that was not stored. Any thread may call. */
#pragma once

#include <stdatomic.h>
#include <tomod.h>

#include "client/feed/journal.h"
#include "client/feed/sieve.h"
#include "client/formats/motion_files.h"

typedef bool connect_function(tomod_client **out, const void *context, double reconnect_s,
                              struct error *error);

struct outlet {
    connect_function *connect;
    const void *context;
    const char *source;
    const struct stated_motion *motion; /* each scan gets its shifts */
    struct journal *journal;
    double wait_s;
    atomic_bool stopping;
    _Atomic double stuck_since, failed_at; /* stuck_since is 0 while frames get through */

    pthread_rwlock_t lock; /* shared by all but the thread that replaces the client */
    tomod_client *client;
    int64_t generation; /* of the client */

    struct error failure;
    double retry_at;
};

bool outlet_connect(struct outlet *outlet, struct error *error);
/* The source's newest scan, and what the daemon says of it, as a new object. NULL if there is none. */
json_t *outlet_resume(struct outlet *outlet, tomod_scan **scan);

/* Marks the frames that this says the scan has, and returns `stored`, which may be NULL. */
bool *outlet_read_stored(const json_t *described, bool *stored, int64_t count);

/* One scan in the daemon. It opens with its first frame, and again after a restart. */
struct delivery {
    char name[MAX_NAME_BYTES + 1];
    tomod_scan_shape shape;
    tomod_options *options;
    bool borrows_flats; /* from the source's earlier scans */
    bool is_resumed;    /* an earlier feed opened it */

    pthread_mutex_t mutex;
    tomod_scan *scan;
    int64_t id, generation; /* id is 0 until it is open */
    uint64_t epoch;
    bool has_means;
    json_t *warnings;
    size_t warned; /* how many of them the scan has */
    bool *stored;  /* for each frame; NULL in a ring */
    atomic_int_fast64_t sent;
    struct error refusal;
    double retry_at;
};

/* Call delivery_free even after a failure. */
bool delivery_init(struct delivery *delivery, size_t frames);
void delivery_free(struct delivery *delivery);
/* Takes over a scan that is open already. */
void delivery_resume(struct outlet *outlet, struct delivery *delivery, tomod_scan *scan, const bool *stored,
                     bool has_means);

/* As in delivery_warn(delivery, WARNING_SCAN_CUT, index). It goes ahead of whatever is sent next, so that no
 * job can end without. False if the scan has it already. */
bool delivery_warn(struct delivery *delivery, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* False only if the frame cannot be decoded. `angle_rad` is NULL if the shape has the angles. */
bool delivery_send(struct outlet *outlet, struct delivery *delivery, const struct frame *frame, int64_t index,
                   const double *angle_rad, struct error *error);

/* These are for one thread at a time. The first does nothing if the scan is not open, or has the means
 * already. A sieve may be NULL. */
void delivery_send_means(struct outlet *outlet, struct delivery *delivery, struct sieve *flats,
                         struct sieve *darks);
/* Afterwards `stored` is what the daemon has. */
void delivery_flush(struct outlet *outlet, struct delivery *delivery);
/* Returns how many frames the daemon has. */
int64_t delivery_end(struct outlet *outlet, struct delivery *delivery);

/* A new object, or NULL. */
json_t *outlet_describe(const tomod_scan *scan);
/* Sends those from `first` on, and returns how many there are. */
size_t warnings_send(tomod_scan *scan, const json_t *warnings, size_t first);
