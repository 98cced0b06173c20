/* Simulated workers. */
#include <string.h>

#include "daemon/devices/dispatch.h"
#include "tests/simulation/world.h"

#define CENTER_S 0.02
#define PICTURE_S 0.05

static struct offer offer_of(const struct sim_device *device, bool iterates) {
    struct offer offer = device->offer;
    offer.takes_turns = iterates;
    offer.fixed_s *= iterates ? ITERATIONS : 1;
    offer.slice_s *= iterates ? ITERATIONS : 1;
    return offer;
}

static bool iterates(const struct order *order) {
    return order->kind != ORDER_CENTER && order->recipe.settings.iterations > 0;
}

static double duration_of(struct world *world, const struct sim_device *device, const struct order *order) {
    const struct offer offer = offer_of(device, iterates(order));
    const double offered_s =
        offer.fixed_s + (double)round_up(range_count(order->slices), offer.step) * offer.slice_s;
    return order->kind == ORDER_CENTER ? CENTER_S
                                       : offered_s * (1 + device->jitter * (2 * world_random(world) - 1));
}

/* Returns how long the oldest slab keeps the device now. */
static double begin_turn(struct sim_device *device) {
    struct sim_slab *slab = &device->queue[0];
    const double seconds = iterates(&slab->order) ? fmin(TURN_S, slab->left_s) : slab->left_s;
    slab->left_s -= seconds;
    return seconds;
}

static struct sim_slab take_paused(struct sim_device *device, const struct order *order) {
    int place = 0;
    while (place < device->paused_count && device->paused[place].order.id != order->id)
        place++;
    require_that(place < device->paused_count, "a turn was ordered for a slab that has not paused");
    struct sim_slab slab = device->paused[place];
    device->paused[place] = device->paused[--device->paused_count];
    slab.order.kind = order->kind;
    slab.left_s = order->kind == ORDER_CANCEL ? 0 : slab.left_s;
    return slab;
}

static void pause_oldest(struct world *world, struct sim_device *device, struct report *report) {
    *report = (struct report){.kind = REPORT_PAUSED, .id = device->queue[0].order.id};
    require_that(device->paused_count < MAX_PAUSED_SLABS, "a device has no place for a paused slab");
    for (int i = 0; i < device->paused_count; i++)
        require_that(device->paused[i].order.id != report->id, "a device has two paused slabs of one job");
    device->paused[device->paused_count++] = device->queue[0];
    world->turns++;
}

static void check_rows(const struct world *world, const struct order *order, struct range rows) {
    struct error error;
    const struct job *job = job_find((struct server *)&world->server, NULL, order->id, &error);
    require_that(job, "a job was freed under its slab");
    for (int i = 0; i < STACK_COUNT; i++) {
        const struct stack_place *place = &order->stacks[i];
        const struct stack_data stack = stack_at(place, world->server.pool.segment.base);
        for (int64_t row = rows.first; row < rows.end && recipe_uses_stack(&order->recipe, i); row++)
            for (int64_t frame = 0; frame < stack.frames; frame++) {
                const void *line = stack_line(&stack, row, frame);
                const uint32_t pixel =
                    i == STACK_PROJECTIONS ? *(const uint32_t *)line : (uint32_t) * (const float *)line;
                require_that(bit_is_set(stack_row_bits(&stack, row), frame) &&
                                 pixel == PIXEL_OF(job->scan_id, row),
                             "a slab's rows, neighbours or flats are not there");
            }
    }
}

static void carry_out(struct world *world, struct sim_device *device, struct report *report) {
    const struct order *order = &device->queue[0].order;
    *report = (struct report){.kind = REPORT_DONE, .id = order->id};
    if (order->kind == ORDER_CANCEL) {
        report->error.status = STATUS_ABORTED;
        world->cancelled_slabs++;
        return;
    }
    if (order->inquiry == INQUIRY_LOOK) {
        check_rows(world, order, (struct range){0, order->recipe.scan.rows});
        report->look.overhang = OVERHANG_NONE;
        return;
    }
    if (order->kind == ORDER_CENTER) {
        check_rows(world, order, order->recipe.settings.center_rows);
        report->center = (struct center){COLUMNS / 2.0, 1};
        world->centers_found++;
        return;
    }
    require_that(!isnan(order->recipe.settings.center), "a slab started before its centre was known");
    check_rows(world, order, recipe_rows_for(&order->recipe, order->slices));
    for (int64_t i = 0; i < range_count(order->slices); i++)
        *(int64_t *)(world->server.pool.segment.base + order->out[i]) =
            SIGNATURE_OF(order->id, order->slices.first + i);
    device->slices_done += range_count(order->slices);
}

static bool meets_poison(const struct sim_device *device) {
    const struct order *order = &device->queue[0].order;
    return (device->dies_at > 0 && the_world->server.now >= device->dies_at) ||
           (device->queued > 0 && order->recipe.settings.white == POISON_WHITE && order->slices.first <= 2);
}

/* Random faults spare slices that have had one, which three would rightly doom. */
static bool has_fault(struct world *world, int index) {
    const struct scheduled_device *scheduled = &world->server.scheduler.devices[index];
    for (int i = 0; i < scheduled->queued; i++)
        if (scheduled->queue[i].work->suspects > 0)
            return false;
    return world_random(world) < world->faults_per_s * TICK_S;
}

void device_advance(struct world *world, int index) {
    struct server *server = &world->server;
    struct sim_device *device = &world->devices[index];
    struct worker *worker = &server->workers[index];
    if (worker->state == WORKER_DOWN && server->now >= device->back_at) {
        const struct offer *offer = &device->offer;
        worker->state = WORKER_READY;
        worker->owes_offer = false;
        scheduler_device_up(&server->scheduler, index, device->depth,
                            1 / (offer->slice_s + offer->fixed_s / (double)offer->most));
    } else if (worker->state == WORKER_READY && (meets_poison(device) || has_fault(world, index))) {
        worker->state = WORKER_DOWN;
        device->queued = device->paused_count = 0;
        device->asked_job = 0;
        device->dies_at = 0;
        device->back_at = server->now + 0.3 * world_random(world);
        world->faults++;
        dispatch_device_lost(server, index);
    } else if (worker->state == WORKER_READY) {
        dispatch_reports(server, worker);
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
bool __wrap_worker_send(struct worker *worker, const struct order *order, int fd) {
    struct sim_device *device = &the_world->devices[worker - the_world->server.workers];
    (void)fd;
    if (order->kind == ORDER_OFFER) {
        device->asked_job = order->id;
        device->asked_job_iterates = iterates(order);
        return true;
    }
    if (order->kind == ORDER_PICTURE) {
        device->dies_at = the_world->server.now + PICTURE_S;
        return true;
    }
    require_that(device->queued < device->depth && range_count(order->slices) <= device->offer.most,
                 "a device got more than it has memory for");
    device->queue[device->queued] = order->kind == ORDER_RESUME || order->kind == ORDER_CANCEL
                                        ? take_paused(device, order)
                                        : (struct sim_slab){*order, duration_of(the_world, device, order)};
    if (device->queued++ == 0)
        device->done_at = the_world->server.now + begin_turn(device);
    return true;
}

bool __wrap_worker_receive(struct server *server, struct worker *worker, struct report *report) {
    struct sim_device *device = &the_world->devices[worker - server->workers];
    /* Like the host, a device that takes one slab at a time answers only between iterations while it
     * computes. */
    if (device->asked_job &&
        (device->depth > 1 || device->queued == 0 || iterates(&device->queue[0].order))) {
        *report = (struct report){.kind = REPORT_OFFER,
                                  .id = device->asked_job,
                                  .offer = offer_of(device, device->asked_job_iterates)};
        device->asked_job = 0;
        return true;
    }
    if (device->queued == 0 || server->now < device->done_at || meets_poison(device))
        return false;
    (device->queue[0].left_s > 0 ? pause_oldest : carry_out)(the_world, device, report);
    memmove(device->queue, device->queue + 1, (size_t)--device->queued * sizeof *device->queue);
    if (device->queued > 0)
        device->done_at += begin_turn(device);
    return true;
}
// NOLINTEND(bugprone-reserved-identifier)
