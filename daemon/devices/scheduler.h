/* Decides which slices each device makes next. It is a pure function of the events that it is told and of
 * the times passed in: it has no sockets, clocks or devices. docs/architecture.md gives its rules. */
#pragma once

#include "gpu/channel.h"

#define MAX_DEVICES 64
/* A slice is given up once this many devices have died with it. */
#define MOST_STRIKES 3

/* The device time that a client has had. */
struct account {
    double used_s;
};

/* A job, as the scheduler sees it. Its slices are counted from 0. Only the scheduler writes here. */
struct work {
    struct work *next;
    void *owner;
    struct account *account;
    int64_t slices, waiting, ready, done, first_unstarted;
    uint8_t *states;
    int64_t slots, free_slots; /* the reader's room; a slice takes a slot when it starts */
    struct offer offers[MAX_DEVICES];
    uint64_t answered, able; /* a bit for each device */
    uint64_t bound_to;       /* that of the device which solves it whole, or 0 */
    int running;             /* slabs, paused or not */
    double refund_s;         /* what those were charged beyond the usual length of a slab */
    double waiting_since;    /* for a fuller slab; NaN if it is not */
    double turn_at,
        turn_s;       /* when its latest turn ended, or its wait for the first began; that turn's length */
    int64_t suspects; /* unfinished slices that a device died with */
    bool stopped, doomed; /* starts nothing more; stopped because it keeps killing devices */
};

/* A slab. One that takes turns is assigned again for each. */
struct assignment {
    struct work *work;
    int device;
    struct range slices;
    double predicted_s, refund_s;
    bool takes_turns, is_bulk;
    int64_t turns, iterations; /* so far */
    double spent_s;            /* in those turns */
    double price;              /* what its client is charged for each second of a turn */
};

struct scheduled_device {
    int depth; /* 0 while it is down */
    double rate;
    double slowness; /* its measured times over those that it offered */
    struct assignment queue[MAX_DEVICE_DEPTH];
    struct assignment paused[MAX_PAUSED_SLABS]; /* at most one of each work */
    int queued, paused_count;
    double head_since;
};

struct scheduler {
    struct scheduled_device devices[MAX_DEVICES];
    int device_count;
    struct work *works;
    double floor_s; /* no account is further behind than this, so that idling saves up nothing */
};

void scheduler_device_up(struct scheduler *scheduler, int device, int depth, double rate);
/* The device's slabs, also those that are paused, become ready again, and their slots free. */
void scheduler_device_down(struct scheduler *scheduler, int device);

/* `states` is `slices` zeroed bytes, borrowed until the work is removed. */
void scheduler_add(struct scheduler *scheduler, struct work *work, void *owner, struct account *account,
                   int64_t slices, uint8_t *states);
/* The work must have no slab running. It may never have been added. */
void scheduler_remove(struct scheduler *scheduler, struct work *work);

void work_stop(struct work *work);
/* `offer` is NULL if the device cannot do the work. */
void work_set_offer(struct work *work, int device, const struct offer *offer);
/* Before it has had a slab. */
void work_forget_offers(struct work *work);
void work_set_room(struct work *work, int64_t slots, int64_t free_slots);
bool work_is_waiting_for(const struct work *work, int64_t slice);
void work_set_ready(struct work *work, int64_t slice);
/* No slab will have both this slice and the one before it. */
void work_cut_before(struct work *work, int64_t slice);

/* Call until it returns false: after any event, and every few milliseconds while scheduler_has_ready_work. A
 * slab that has had turns is to be resumed, or cancelled if its work has stopped. */
bool scheduler_next(struct scheduler *scheduler, double now, struct assignment *assignment);
bool scheduler_has_ready_work(const struct scheduler *scheduler);
/* The device has finished its oldest slab, which is returned. */
struct assignment scheduler_finish(struct scheduler *scheduler, int device, double now);
/* That slab has done an iteration, or has paused. */
const struct assignment *scheduler_count_iteration(struct scheduler *scheduler, int device);
void scheduler_pause(struct scheduler *scheduler, int device, double now);
