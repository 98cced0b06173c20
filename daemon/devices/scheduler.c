#include "daemon/devices/scheduler.h"

#include <string.h>

/* How long an idle device waits for a fuller slab. */
#define PATIENCE_S 0.01
/* Slabs are cut to this, so that urgent work never waits long. */
#define LONGEST_SLAB_S 1.0
/* Work that is this short, or this thin, is interactive, and may be this far ahead of its fair share. */
#define INTERACTIVE_S 0.1
#define INTERACTIVE_SLICES 4
#define HEAD_START_S 10.0
/* A device is slow beside another that is this many times as fast. */
#define SLOW_FACTOR 2.0
/* The reader's room is cut into this many slabs, so that computing and reading overlap. */
#define SLABS_IN_ROOM 3
/* Shorter slabs say little about a device's speed. */
#define TELLING_S 0.02

enum { WAITING, READY, STARTED, PHASE = 3, CUT = 4, STRIKE = 8 };

static uint64_t bit(int device) {
    return UINT64_C(1) << device;
}

static void set_phase(struct work *work, struct range slices, int phase) {
    for (int64_t i = slices.first; i < slices.end; i++)
        work->states[i] = (uint8_t)((work->states[i] & ~PHASE) | phase);
}

void scheduler_device_up(struct scheduler *scheduler, int device, int depth, double rate) {
    scheduler->devices[device] = (struct scheduled_device){.depth = depth, .rate = rate, .slowness = 1};
    scheduler->device_count = (int)max64(scheduler->device_count, device + 1);
}

void scheduler_device_down(struct scheduler *scheduler, int index) {
    struct scheduled_device *device = &scheduler->devices[index];
    for (int i = 0; i < device->queued; i++) {
        struct work *work = device->queue[i].work;
        const struct range slices = device->queue[i].slices;
        set_phase(work, slices, READY);
        work->ready += range_count(slices);
        work->free_slots += range_count(slices);
        work->first_unstarted = min64(work->first_unstarted, slices.first);
        work->running--;
        work->refund_s -= device->queue[i].refund_s;
        for (int64_t slice = slices.first; slice < slices.end; slice++) {
            work->suspects += work->states[slice] < STRIKE;
            if (work->states[slice] < STRIKE || device->queued == 1)
                work->states[slice] += STRIKE;
            if (work->states[slice] >= MOST_STRIKES * STRIKE)
                work->doomed = work->stopped = true;
        }
    }
    device->queued = device->depth = 0;
    for (struct work *work = scheduler->works; work; work = work->next) {
        work->answered &= ~bit(index);
        work->able &= ~bit(index);
    }
}

void scheduler_add(struct scheduler *scheduler, struct work *work, void *owner, struct account *account,
                   int64_t slices, uint8_t *states) {
    *work = (struct work){
        .owner = owner, .account = account, .slices = slices, .waiting = slices, .waiting_since = NAN};
    work->states = states;
    struct work **last = &scheduler->works;
    while (*last)
        last = &(*last)->next;
    *last = work;
}

void scheduler_remove(struct scheduler *scheduler, struct work *work) {
    for (struct work **at = &scheduler->works; *at; at = &(*at)->next)
        if (*at == work) {
            *at = work->next;
            return;
        }
}

/* Long slabs are paid for in advance, and a client that cancels one must not wait for all that time. */
void work_stop(struct work *work) {
    if (work->running > 0 && !work->stopped)
        work->account->used_s -= work->refund_s;
    work->stopped = true;
}

void work_set_offer(struct work *work, int device, const struct offer *offer) {
    work->answered |= bit(device);
    if (offer) {
        work->able |= bit(device);
        work->offers[device] = *offer;
    }
}

void work_set_room(struct work *work, int64_t slots, int64_t free_slots) {
    work->slots = slots;
    work->free_slots = free_slots;
}

bool work_is_waiting_for(const struct work *work, int64_t slice) {
    return (work->states[slice] & PHASE) == WAITING;
}

void work_cut_before(struct work *work, int64_t slice) {
    work->states[slice] |= CUT;
}

void work_set_ready(struct work *work, int64_t slice) {
    work->states[slice] |= READY;
    work->ready++;
    work->waiting--;
}

static bool can_start(const struct work *work) {
    return !work->stopped && work->ready > 0 && work->free_slots > 0;
}

bool scheduler_has_ready_work(const struct scheduler *scheduler) {
    for (const struct work *work = scheduler->works; work; work = work->next)
        if (can_start(work) && work->able)
            return true;
    return false;
}

static double offered_s(const struct offer *offer, int64_t slices) {
    return offer->fixed_s + (double)round_up(slices, offer->step) * offer->slice_s;
}

/* When the device will have done what it has. An overdue slab is expected to be as late again. */
static double backlog_s(const struct scheduled_device *device, double now) {
    double seconds = 0;
    for (int i = 0; i < device->queued; i++) {
        const double predicted = device->queue[i].predicted_s * device->slowness;
        seconds += i == 0 ? fabs(predicted - (now - device->head_since)) : predicted;
    }
    return seconds;
}

/* What each able device would need before its first slice of the work, and for each slice. */
struct outlook {
    double start_s[MAX_DEVICES], slice_s[MAX_DEVICES];
    double best_slice_s;
    int quickest; /* to finish the smallest slab */
};

static void look_out(const struct scheduler *scheduler, const struct work *work, double now,
                     struct outlook *outlook) {
    double quickest_s = INFINITY;
    outlook->best_slice_s = INFINITY;
    outlook->quickest = -1;
    for (int d = 0; d < scheduler->device_count; d++) {
        const struct scheduled_device *device = &scheduler->devices[d];
        const struct offer *offer = &work->offers[d];
        outlook->start_s[d] = outlook->slice_s[d] = INFINITY;
        if (!(work->able & bit(d)))
            continue;
        const double backlog = backlog_s(device, now),
                     done_s = backlog + offered_s(offer, 1) * device->slowness;
        outlook->start_s[d] = backlog + offer->fixed_s * device->slowness;
        outlook->slice_s[d] = fmax(1e-12, offer->slice_s * device->slowness);
        outlook->best_slice_s = fmin(outlook->best_slice_s, outlook->slice_s[d]);
        if (done_s < quickest_s) {
            quickest_s = done_s;
            outlook->quickest = d;
        }
    }
}

/* The device's share of the ready slices, if all devices were to finish them at the same moment. */
static double fair_share(const struct scheduler *scheduler, const struct work *work,
                         const struct outlook *outlook, int device) {
    double finish_s = INFINITY;
    /* Each round leaves out the devices that could not even start by the last round's finish. */
    for (int round = 0; round < scheduler->device_count; round++) {
        double rate = 0, slices = (double)work->ready;
        for (int d = 0; d < scheduler->device_count; d++)
            if (outlook->start_s[d] < finish_s) {
                rate += 1 / outlook->slice_s[d];
                slices += outlook->start_s[d] / outlook->slice_s[d];
            }
        if (!(slices / rate < finish_s))
            break;
        finish_s = slices / rate;
    }
    return (finish_s - outlook->start_s[device]) / outlook->slice_s[device];
}

/* The slots that a slow device may take without keeping a fast one short. */
static int64_t spare_slots(const struct scheduler *scheduler, const struct work *work,
                           const struct outlook *outlook, int device) {
    int64_t spare = work->slots;
    for (int d = 0; d < scheduler->device_count; d++)
        if (SLOW_FACTOR * outlook->slice_s[d] < outlook->slice_s[device])
            spare -= SLABS_IN_ROOM * work->offers[d].most;
    return work->slots >= work->slices ? work->slots : spare;
}

/* How many slices the device would take if they were ready in a row and had room. */
static int64_t wanted_slices(const struct scheduler *scheduler, const struct work *work,
                             const struct outlook *outlook, int device, bool *cut_short) {
    const struct offer *offer = &work->offers[device];
    const int64_t in_time = (int64_t)fmin(MAX_SLAB_SLICES, LONGEST_SLAB_S / outlook->slice_s[device]);
    int64_t most = min64(offer->most, max64(offer->step, in_time));
    if (work->slots < work->slices)
        most = min64(most, divide_up(work->slots, max64(SLABS_IN_ROOM, __builtin_popcountll(work->able))));
    if (most > offer->step)
        most -= most % offer->step;

    const double share = fmax(0, fmin(MAX_SLAB_SLICES, fair_share(scheduler, work, outlook, device)));
    int64_t fair = round_up((int64_t)ceil(share - 1e-6), offer->step);
    if (outlook->slice_s[device] > SLOW_FACTOR * outlook->best_slice_s)
        fair =
            min64((int64_t)share / offer->step * offer->step, spare_slots(scheduler, work, outlook, device));
    if (device == outlook->quickest)
        fair = max64(fair, offer->step);
    /* A share of what is ready now is less than the device's due if more is on its way. */
    *cut_short = fair < most && work->waiting > 0;
    return min64(most, fair);
}

/* The first run of ready slices, of at most `most`. It may grow if the next slice is still to come. */
static struct range ready_run(const struct work *work, int64_t most, bool *may_grow) {
    int64_t first = work->first_unstarted;
    while ((work->states[first] & PHASE) != READY)
        first++;
    int64_t end = first + 1;
    while (end < work->slices && end - first < most && (work->states[end] & (PHASE | CUT)) == READY)
        end++;
    *may_grow = end - first < most && ((end < work->slices && work_is_waiting_for(work, end)) ||
                                       (first > 0 && work_is_waiting_for(work, first - 1)));
    return (struct range){first, end};
}

static bool may_serve(const struct scheduler *scheduler, const struct work *work, int index) {
    const struct scheduled_device *device = &scheduler->devices[index];
    for (int d = 0; d < scheduler->device_count; d++)
        if (scheduler->devices[d].depth > 0 && !(work->answered & bit(d)) &&
            scheduler->devices[d].rate > SLOW_FACTOR * device->rate)
            return false;
    /* While any slice is suspect, devices take one slab at a time, so that the next death has one cause. */
    bool suspicion = false;
    for (const struct work *other = scheduler->works; other; other = other->next)
        suspicion |= other->suspects > 0 && (other->running > 0 || can_start(other));
    return work->able & bit(index) && device->queued < (suspicion ? 1 : device->depth);
}

/* The slab that the device should start now: perhaps an empty one. */
static struct range choose_slab(const struct scheduler *scheduler, struct work *work,
                                const struct outlook *outlook, int device, double now) {
    bool cut_short, may_grow;
    const int64_t wanted = wanted_slices(scheduler, work, outlook, device, &cut_short);
    if (wanted < 1)
        return (struct range){0, 0};
    struct range slab = ready_run(work, wanted, &may_grow);
    if (!may_grow && !cut_short && range_count(slab) <= work->free_slots)
        return slab;

    if (scheduler->devices[device].queued > 0)
        return (struct range){0, 0};
    if (isnan(work->waiting_since))
        work->waiting_since = now;
    slab.end =
        now - work->waiting_since < PATIENCE_S ? slab.first : min64(slab.end, slab.first + work->free_slots);
    return slab;
}

/* Lower goes first. */
static double urgency(const struct scheduler *scheduler, const struct work *work,
                      const struct outlook *outlook) {
    const bool interactive =
        work->slices <= INTERACTIVE_SLICES || (double)work->slices * outlook->best_slice_s <= INTERACTIVE_S;
    return fmax(work->account->used_s, scheduler->floor_s) - (interactive ? HEAD_START_S : 0);
}

static void start(struct scheduler *scheduler, struct assignment *assignment, double now) {
    struct work *work = assignment->work;
    struct scheduled_device *device = &scheduler->devices[assignment->device];
    const int64_t count = range_count(assignment->slices);
    set_phase(work, assignment->slices, STARTED);
    work->ready -= count;
    work->free_slots -= count;
    work->running++;
    work->refund_s += assignment->refund_s;
    while (work->first_unstarted < work->slices && (work->states[work->first_unstarted] & PHASE) == STARTED)
        work->first_unstarted++;
    if (!can_start(work) || count == work->offers[assignment->device].most)
        work->waiting_since = NAN;

    assignment->predicted_s = offered_s(&work->offers[assignment->device], count);
    if (device->queued == 0)
        device->head_since = now;
    device->queue[device->queued++] = *assignment;
}

/* Charged at the quickest device's price, so that a client does not pay for being given a slow one. */
static void charge(struct scheduler *scheduler, const struct work *work, double seconds) {
    double least_s = INFINITY;
    for (const struct work *other = scheduler->works; other; other = other->next)
        if (can_start(other) && other->able)
            least_s = fmin(least_s, other->account->used_s);
    scheduler->floor_s = fmax(scheduler->floor_s, least_s);
    work->account->used_s = fmax(work->account->used_s, scheduler->floor_s) + seconds;
}

bool scheduler_next(struct scheduler *scheduler, double now, struct assignment *assignment) {
    double best_urgency = INFINITY, best_finish_s = INFINITY, price_s = 0;
    assignment->work = NULL;
    for (struct work *work = scheduler->works; work; work = work->next) {
        if (!can_start(work) || !work->able)
            continue;
        struct outlook outlook;
        look_out(scheduler, work, now, &outlook);
        const double work_urgency = urgency(scheduler, work, &outlook);
        for (int d = 0; d < scheduler->device_count && work_urgency <= best_urgency; d++) {
            if (!may_serve(scheduler, work, d) || (work_urgency == best_urgency && work != assignment->work))
                continue;
            const struct range slab = choose_slab(scheduler, work, &outlook, d, now);
            const double finish_s = outlook.start_s[d] + outlook.slice_s[d];
            if (range_count(slab) > 0 && (work_urgency < best_urgency || finish_s < best_finish_s)) {
                *assignment = (struct assignment){.work = work, .device = d, .slices = slab};
                best_urgency = work_urgency;
                best_finish_s = finish_s;
                price_s = (double)range_count(slab) * outlook.best_slice_s;
            }
        }
    }
    if (!assignment->work)
        return false;
    charge(scheduler, assignment->work, price_s);
    assignment->refund_s = fmax(0, price_s - LONGEST_SLAB_S);
    start(scheduler, assignment, now);
    return true;
}

struct assignment scheduler_finish(struct scheduler *scheduler, int index, double now) {
    struct scheduled_device *device = &scheduler->devices[index];
    const struct assignment finished = device->queue[0];
    memmove(device->queue, device->queue + 1, (size_t)--device->queued * sizeof finished);
    finished.work->running--;
    finished.work->refund_s -= finished.refund_s;
    for (int64_t slice = finished.slices.first; slice < finished.slices.end; slice++)
        finished.work->suspects -= finished.work->states[slice] >= STRIKE;
    finished.work->done += range_count(finished.slices);
    if (finished.predicted_s >= TELLING_S)
        device->slowness +=
            0.25 * (fmax(0.1, (now - device->head_since) / finished.predicted_s) - device->slowness);
    device->head_since = now;
    return finished;
}
