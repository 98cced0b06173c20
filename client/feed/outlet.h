/* The feed's way to the daemon. It waits while the daemon is full or away, connects anew after a restart, and
 * tells the journal of every frame that was not stored. Any thread may call. */
#pragma once

#include <stdatomic.h>
#include <tomod.h>

#include "client/feed/journal.h"
#include "client/feed/sieve.h"

typedef bool connect_function(tomod_client **out, const void *context, struct error *error);

struct outlet {
    connect_function *connect;
    const void *context;
    struct journal *journal;
    double wait_s;
    atomic_bool stopping;
    _Atomic double stuck_since, failed_at; /* stuck_since is 0 while frames get through */

    pthread_rwlock_t lock; /* shared by all but the thread that replaces the client */
    tomod_client *client;
    int64_t generation; /* of the client; scans of earlier ones are gone */
    struct error failure;
    double retry_at;
};

/* One scan in the daemon. It opens with its first frame, and again after a restart. */
struct delivery {
    char name[MAX_NAME_BYTES + 1];
    tomod_scan_shape shape;
    tomod_options *options;

    pthread_mutex_t mutex;
    tomod_scan *scan;
    int64_t generation;
    bool has_means;
    atomic_int_fast64_t sent;
    struct error refusal;
    double retry_at;
};

/* False only if the frame cannot be decoded. `angle_rad` is NULL if the shape has the angles. */
bool delivery_send(struct outlet *outlet, struct delivery *delivery, const struct frame *frame, int64_t index,
                   const double *angle_rad, struct error *error);

/* These two are for one thread. The first does nothing if the scan is not open, or has the means already.
 * The warnings go ahead of them, so that no job can end without. A sieve may be NULL. */
void delivery_send_means(struct outlet *outlet, struct delivery *delivery, struct sieve *flats,
                         struct sieve *darks, const json_t *warnings);
/* Returns how many frames the daemon has. */
int64_t delivery_end(struct outlet *outlet, struct delivery *delivery);
