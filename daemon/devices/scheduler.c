#include "daemon/devices/scheduler.h"

#include <stddef.h>
#include <string.h>

/* How long an idle device waits for a fuller slab; or as long as a further iterative slab would cost. */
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
/* Of a device's paused slabs, this many may be bulk work's, so that the other places come free soon. */
#define MOST_PAUSED_BULK 2
/* Whatever else is urgent, the works that take turns wait only this many times as long as they run. */
#define WAIT_OVER_TURN 4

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

static void take_back(const struct assignment *slab) {
    struct work *work = slab->work;
    set_phase(work, slab->slices, READY);
    work->ready += range_count(slab->slices);
    work->free_slots += range_count(slab->slices);
    work->first_unstarted = min64(work->first_unstarted, slab->slices.first);
    work->running--;
    work->refund_s -= slab->refund_s;
}

void scheduler_device_down(struct scheduler *scheduler, int index) {
    struct scheduled_device *device = &scheduler->devices[index];
    /* A paused slab is not what the device died of. */
    while (device->paused_count > 0)
        take_back(&device->paused[--device->paused_count]);
    for (int i = 0; i < device->queued; i++) {
        struct work *work = device->queue[i].work;
        const struct range slices = device->queue[i].slices;
        take_back(&device->queue[i]);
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
        if (work->bound_to == bit(index))
            work->bound_to = work->answered = 0;
        work->answered &= ~bit(index);
        work->able &= ~bit(index);
    }
}

void scheduler_add(struct scheduler *scheduler, struct work *work, void *owner, struct account *account,
                   int64_t slices, uint8_t *states) {
    *work = (struct work){.owner = owner,
                          .account = account,
                          .slices = slices,
                          .waiting = slices,
                          .waiting_since = NAN,
                          .turn_at = NAN};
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
    if (offer && !work->bound_to) {
        work->able |= bit(device);
        work->offers[device] = *offer;
    }
}

void work_forget_offers(struct work *work) {
    work->answered = work->able = 0;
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

/* NULL if the device has none of the work's. */
static const struct assignment *paused_slab(const struct scheduled_device *device, const struct work *work) {
    for (int i = 0; i < device->paused_count; i++)
        if (device->paused[i].work == work)
            return &device->paused[i];
    return NULL;
}

/* An overdue slab is expected to be as late again. Of another work's, only a turn is in the way. */
static double time_in_the_way(const struct scheduled_device *device, const struct assignment *slab,
                              const struct work *work, double running_s) {
    const double left_s = fabs(slab->predicted_s * device->slowness - slab->spent_s - running_s);
    return slab->takes_turns && slab->work != work ? fmin(left_s, TURN_S) : left_s;
}

/* When the device could start a new slab of the work. */
static double backlog_s(const struct scheduled_device *device, const struct work *work, double now) {
    double seconds = 0;
    for (int i = 0; i < device->queued; i++)
        seconds += time_in_the_way(device, &device->queue[i], work, i == 0 ? now - device->head_since : 0);
    for (int i = 0; i < device->paused_count; i++)
        seconds += time_in_the_way(device, &device->paused[i], work, 0);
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
        const double backlog = backlog_s(device, work, now),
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
    if (offer->solves_whole && device != outlook->quickest)
        return 0;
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

static bool takes_orders(const struct scheduler *scheduler, const struct scheduled_device *device) {
    if (device->queued == 0)
        return device->depth > 0;
    /* A turn has the device to itself, so what follows it can be chosen when it ends. */
    if (device->queued == device->depth || device->queue[device->queued - 1].takes_turns)
        return false;
    /* While any slice is suspect, devices take one slab at a time, so that the next death has one cause. */
    for (const struct work *other = scheduler->works; other; other = other->next)
        if (other->suspects > 0 && (other->running > 0 || can_start(other)))
            return false;
    return true;
}

static bool may_serve(const struct scheduler *scheduler, const struct work *work, int index) {
    const struct scheduled_device *device = &scheduler->devices[index];
    for (int d = 0; d < scheduler->device_count; d++)
        if (scheduler->devices[d].depth > 0 && !(work->answered & bit(d)) &&
            scheduler->devices[d].rate > SLOW_FACTOR * device->rate)
            return false;
    return work->able & bit(index) && takes_orders(scheduler, device);
}

static bool has_place_to_pause(const struct scheduled_device *device, bool is_bulk) {
    int bulk = 0;
    for (int i = 0; i < device->paused_count; i++)
        bulk += device->paused[i].is_bulk;
    return device->paused_count < MAX_PAUSED_SLABS && (!is_bulk || bulk < MOST_PAUSED_BULK);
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
    const struct offer *offer = &work->offers[device];
    const double patience_s = fmax(PATIENCE_S, offer->takes_turns ? fmin(LONGEST_SLAB_S, offer->fixed_s) : 0);
    slab.end =
        now - work->waiting_since < patience_s ? slab.first : min64(slab.end, slab.first + work->free_slots);
    return slab;
}

static bool wants_device(const struct work *work) {
    return work->able && !work->stopped && (can_start(work) || work->running > 0);
}

static bool takes_turns(const struct work *work) {
    return work->able && work->offers[__builtin_ctzll(work->able)].takes_turns;
}

/* A client's later jobs wait for its oldest, unless they have begun. */
static bool is_owed_turns(const struct scheduler *scheduler, const struct work *work) {
    if (!takes_turns(work) || !wants_device(work))
        return false;
    for (const struct work *older = scheduler->works; older != work && work->running == 0;
         older = older->next)
        if (older->account == work->account && takes_turns(older) && wants_device(older))
            return false;
    return true;
}

/* Starts the wait of each work that is owed turns. Returns how many there are. */
static int count_owed(struct scheduler *scheduler, double now) {
    int count = 0;
    for (struct work *work = scheduler->works; work; work = work->next) {
        const bool owed = is_owed_turns(scheduler, work);
        work->turn_at = owed ? fmin(work->turn_at, now) : NAN;
        count += owed;
    }
    return count;
}

static bool is_interactive(const struct work *work, const struct outlook *outlook) {
    return work->slices <= INTERACTIVE_SLICES ||
           (double)work->slices * outlook->best_slice_s <= INTERACTIVE_S;
}

/* Lower goes first. Interactive work always finds a head start, so a stream of it could shut turns out for
 * good. */
static double urgency(const struct scheduler *scheduler, const struct work *work,
                      const struct outlook *outlook, int owed, double now) {
    const double overdue_s = now - work->turn_at - WAIT_OVER_TURN * owed * fmax(TURN_S, work->turn_s);
    if (overdue_s > 0)
        return -HEAD_START_S - overdue_s;
    return fmax(work->account->used_s, scheduler->floor_s) -
           (is_interactive(work, outlook) ? HEAD_START_S : 0);
}

static void enqueue(struct scheduled_device *device, const struct assignment *assignment, double now) {
    if (device->queued == 0)
        device->head_since = now;
    device->queue[device->queued++] = *assignment;
}

static void resume(struct scheduled_device *device, const struct work *work, double now) {
    const ptrdiff_t place = paused_slab(device, work) - device->paused;
    enqueue(device, &device->paused[place], now);
    device->paused[place] = device->paused[--device->paused_count];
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
    if (work->offers[assignment->device].solves_whole)
        work->able = work->bound_to = bit(assignment->device);
    while (work->first_unstarted < work->slices && (work->states[work->first_unstarted] & PHASE) == STARTED)
        work->first_unstarted++;
    if (!can_start(work) || count == work->offers[assignment->device].most)
        work->waiting_since = NAN;

    enqueue(device, assignment, now);
}

/* Charged at the quickest device's price, so that a client does not pay for being given a slow one. */
static void charge(struct scheduler *scheduler, const struct work *work, double seconds) {
    double least_s = INFINITY;
    for (const struct work *other = scheduler->works; other; other = other->next)
        if (other->able && (can_start(other) || (takes_turns(other) && wants_device(other))))
            least_s = fmin(least_s, other->account->used_s);
    scheduler->floor_s = fmax(scheduler->floor_s, least_s);
    work->account->used_s = fmax(work->account->used_s, scheduler->floor_s) + seconds;
}

/* The work's paused slab, or else a new one: perhaps an empty one. */
static struct assignment propose(const struct scheduler *scheduler, struct work *work,
                                 const struct outlook *outlook, int index, double now) {
    const struct scheduled_device *device = &scheduler->devices[index];
    const struct offer *offer = &work->offers[index];
    const struct assignment *paused = paused_slab(device, work);
    if (paused)
        return takes_orders(scheduler, device) ? *paused : (struct assignment){0};
    const bool is_bulk =
        !is_interactive(work, outlook) && (double)work->slices * outlook->best_slice_s > LONGEST_SLAB_S;
    if (!can_start(work) || !may_serve(scheduler, work, index) ||
        (offer->takes_turns && !has_place_to_pause(device, is_bulk)))
        return (struct assignment){0};
    const struct range slices = choose_slab(scheduler, work, outlook, index, now);
    return (struct assignment){.work = work,
                               .device = index,
                               .slices = slices,
                               .predicted_s = offered_s(offer, range_count(slices)),
                               .takes_turns = offer->takes_turns,
                               .is_bulk = is_bulk,
                               .price = outlook->best_slice_s / outlook->slice_s[index]};
}

static bool cancel_next(struct scheduler *scheduler, double now, struct assignment *assignment) {
    for (struct scheduled_device *device = scheduler->devices;
         device < scheduler->devices + scheduler->device_count; device++)
        for (int i = 0; i < device->paused_count; i++)
            if (device->paused[i].work->stopped && takes_orders(scheduler, device)) {
                *assignment = device->paused[i];
                resume(device, assignment->work, now);
                return true;
            }
    return false;
}

bool scheduler_next(struct scheduler *scheduler, double now, struct assignment *assignment) {
    if (cancel_next(scheduler, now, assignment))
        return true;
    const int owed = count_owed(scheduler, now);
    double best_urgency = INFINITY, best_finish_s = INFINITY, price_s = 0;
    assignment->work = NULL;
    for (struct work *work = scheduler->works; work; work = work->next) {
        if (!wants_device(work))
            continue;
        struct outlook outlook;
        look_out(scheduler, work, now, &outlook);
        const double work_urgency = urgency(scheduler, work, &outlook, owed, now);
        for (int d = 0; d < scheduler->device_count && work_urgency <= best_urgency; d++) {
            if (work_urgency == best_urgency && work != assignment->work)
                continue;
            const struct assignment slab = propose(scheduler, work, &outlook, d, now);
            const double finish_s = outlook.start_s[d] + outlook.slice_s[d];
            if (range_count(slab.slices) > 0 && (work_urgency < best_urgency || finish_s < best_finish_s)) {
                *assignment = slab;
                best_urgency = work_urgency;
                best_finish_s = finish_s;
                /* A turn is paid for when it ends. */
                price_s = slab.takes_turns ? 0 : (double)range_count(slab.slices) * outlook.best_slice_s;
            }
        }
    }
    if (!assignment->work)
        return false;
    charge(scheduler, assignment->work, price_s);
    assignment->refund_s = fmax(0, price_s - LONGEST_SLAB_S);
    if (assignment->turns > 0)
        resume(&scheduler->devices[assignment->device], assignment->work, now);
    else
        start(scheduler, assignment, now);
    return true;
}

static struct assignment dequeue(struct scheduled_device *device, double now) {
    struct assignment slab = device->queue[0];
    struct work *work = slab.work;
    const double seconds = now - device->head_since;
    memmove(device->queue, device->queue + 1, (size_t)--device->queued * sizeof slab);
    device->head_since = now;
    slab.spent_s += seconds;
    slab.turns++;
    /* The client of a stopped work may be gone. */
    if (slab.takes_turns && !work->stopped) {
        work->account->used_s += slab.price * seconds;
        work->turn_at = now;
        work->turn_s = seconds;
    }
    return slab;
}

struct assignment scheduler_finish(struct scheduler *scheduler, int index, double now) {
    struct scheduled_device *device = &scheduler->devices[index];
    const struct assignment finished = dequeue(device, now);
    finished.work->running--;
    finished.work->refund_s -= finished.refund_s;
    for (int64_t slice = finished.slices.first; slice < finished.slices.end; slice++)
        finished.work->suspects -= finished.work->states[slice] >= STRIKE;
    finished.work->done += range_count(finished.slices);
    if (finished.work->bound_to) /* the rest is only copied */
        finished.work->offers[index] =
            (struct offer){finished.work->offers[index].kernel, .step = 1, .most = MAX_SLAB_SLICES};
    else if (finished.predicted_s >= TELLING_S && !(finished.takes_turns && finished.work->stopped))
        device->slowness += 0.25 * (fmax(0.1, finished.spent_s / finished.predicted_s) - device->slowness);
    return finished;
}

const struct assignment *scheduler_count_iteration(struct scheduler *scheduler, int index) {
    scheduler->devices[index].queue[0].iterations++;
    return &scheduler->devices[index].queue[0];
}

void scheduler_pause(struct scheduler *scheduler, int index, double now) {
    struct scheduled_device *device = &scheduler->devices[index];
    device->paused[device->paused_count++] = dequeue(device, now);
}
