/* The daemon's real scans, jobs, pool, delivery and scheduler, in one thread and in simulated time. The
 * linker puts this file in the place of the sockets, the copy threads and the workers.
 *
 * Pixels are real, and say which scan and row they belong to. A simulated device checks its slab's rows when
 * it finishes, and signs each slot; the reader checks that when it lets go. So memory that is handed out
 * twice shows. */
#pragma once

#include "daemon/jobs/job.h"

#define TICK_S 0.001
#define FRAMES 4
#define COLUMNS 16
#define MOST_ROWS 8192
#define MOST_USERS 8
#define MOST_DEVICES 16
#define ITERATIONS 200  /* of an iterative job; each takes as long as a plain slab */
#define POISON_WHITE 13 /* a job with this white level kills the device that reaches its first slices */

struct sim_slab {
    struct order order;
    double left_s;
};

struct sim_device {
    struct offer offer;
    int depth;
    double jitter; /* its times are off its offers by up to this share */

    struct sim_slab queue[MAX_DEVICE_DEPTH];
    int queued;
    struct sim_slab paused[MAX_PAUSED_SLABS];
    int paused_count;
    double done_at, back_at;
    int64_t asked_job; /* whose offer it owes */
    double dies_at;    /* of the picture that it is drawing; 0 if there is none */
    bool asked_job_iterates;
    int64_t slices_done;
};

enum arrival { ROWS_IN_ORDER, ROWS_SHUFFLED, FRAME_BY_FRAME };

/* One scan with one job. */
struct errand {
    double start_at;
    int64_t rows;
    bool streamed, late_flats, finds_center, has_neighbours, poisoned, iterates;
    bool is_stuck; /* it acknowledges nothing */
    bool has_view; /* whose every picture kills its device */
    enum arrival arrival;
    double chunks_per_s, reads_per_s; /* 0 for no limit */
    int64_t cancel_after;             /* slices; 0 for never */

    enum { PLANNED, UNDER_WAY, FINISHED, CANCELLED, FAILED } state;
    double finished_at;
    int64_t scan, job, view, slices, end_row;
    int64_t chunks_sent, flats_sent, arrived, released;
    bool ended, done, failed;
    double next_chunk_at, next_read_at;
    const int64_t *slots[MOST_ROWS]; /* by slice, once it has come */
    int32_t order[MOST_ROWS];        /* in which the slices came */
    struct client *client;
};

struct world {
    struct server server;
    uint64_t random;
    struct sim_device devices[MOST_DEVICES];
    struct client *users[MOST_USERS];
    struct errand *errands;
    int errand_count;
    double faults_per_s;
    struct copy *copies;

    /* What happened, so that a test can tell that it met the case that it is about. */
    int64_t faults, refusals, centers_found, turns, cancelled_slabs, ticks_with_full_pool;
};

struct world *world_create(uint64_t seed, int64_t memory, int errand_count);
/* Checks that all memory has come back. */
void world_destroy(struct world *world);

/* From 0 up to 1. */
double world_random(struct world *world);
void world_add_device(struct world *world, struct offer offer, int depth, double jitter);
struct errand *world_add_errand(struct world *world, int user, int64_t rows);

void world_tick(struct world *world);
/* Ticks until every errand is over, and fails the test if that takes longer than `limit_s`. */
void world_run(struct world *world, double limit_s);

/* For the errands and the devices. */
extern struct world *the_world;
#define PIXEL_OF(scan, row) ((uint32_t)((scan)*MOST_ROWS + (row)))
#define SIGNATURE_OF(job, slice) ((job)*MOST_ROWS + (slice))
void require_that(bool holds, const char *what);
void errand_advance(struct world *world, struct errand *errand);
void device_advance(struct world *world, int index);
