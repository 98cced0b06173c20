/* A job's slices on their way to its reader. The reader's space is a row of slots, one slice each, in the
 * reader's own ring or else in the pool. A slot is taken when its slice starts, and is free again when the
 * reader has acknowledged the slice and ZeroMQ has let go of it. Slots in the pool have memory only while a
 * slice needs it: see slice_memory.h. A GPU ring holds the whole volume, and each slice goes to its place
 * there. */
#pragma once

#include "daemon/clients/ring.h"

struct job;

struct slice_facts {
    int64_t missing_frames, repaired_pixels;
    const char *device, *kernel;
};

struct delivery {
    bool wanted;      /* the reader has sent read_job */
    bool awaits_ring; /* its GPU ring comes once the reader knows the volume's size */
    struct ring *ring;
    struct pool *pool;
    int64_t space_bytes, band_bytes; /* -1 without a limit */

    struct slot *slots; /* NULL until the job runs, and after all its slices are gone */
    int64_t slot_count, slot_bytes;
    int64_t lent, passing; /* slots that have memory of the daemon's */
    int64_t spent;         /* slots that wait only for ZeroMQ */

    uint64_t *acknowledged;
    int64_t acknowledged_count, first_unacknowledged;
};

void delivery_init(struct delivery *delivery, struct range slices);
void delivery_destroy(struct delivery *delivery);
void delivery_want(struct delivery *delivery, struct ring *ring, int64_t space_bytes, int64_t band_bytes);

int64_t delivery_slot_bytes(const struct recipe *recipe);
/* As many as keep every device busy. */
int64_t delivery_best_slots(const struct server *server, const struct recipe *recipe);
/* Gives a running job its slots as soon as it can have some. False if it never can. */
bool delivery_make_slots(struct server *server, struct job *job, struct error *error);

/* Takes a slot for a slice that starts, and returns its offset in the ring or the pool. */
int64_t delivery_take_slot(struct job *job, int64_t slice);
/* Frees the slot of a slice that did not finish. */
void delivery_return_slot(struct delivery *delivery, int64_t slice);

/* Posts an image whose header has its height, in bands of lines; whole if band_bytes is -1. Takes over
 * `header`. */
void link_post_bands(struct link *link, json_t *header, const char *pixels, int64_t bytes, int64_t band_bytes,
                     atomic_int *borrowers);
void delivery_send(struct job *job, int64_t slice, const struct slice_facts *facts);
/* Sends again every slice that is not acknowledged. */
void delivery_resend(struct job *job);
bool delivery_acknowledge(struct job *job, int64_t number, struct error *error);

/* Frees slots, finds memory for as many as the ready slices need, and tells the scheduler. */
void delivery_advance(struct server *server, struct job *job);
/* Tells the scheduler what may pass through the pool, for the jobs that are lent nothing. It reserves
 * nothing, so it holds only for the next slab. */
void deliveries_offer_passage(struct server *server);
