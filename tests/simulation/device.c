/* Simulated workers. */
#include <string.h>

#include "daemon/devices/dispatch.h"
#include "tests/simulation/world.h"

#define CENTER_S 0.02
#define PICTURE_S 0.05

static double duration_of(struct world *world, const struct sim_device *device, const struct order *order) {
    const struct offer *offer = &device->offer;
    const double offered_s =
        offer->fixed_s + (double)round_up(range_count(order->slices), offer->step) * offer->slice_s;
    return order->kind == ORDER_CENTER ? CENTER_S
                                       : offered_s * (1 + device->jitter * (2 * world_random(world) - 1));
}

static void check_rows(const struct world *world, const struct order *order, struct range rows) {
    struct error error;
    const struct job *job = job_find((struct server *)&world->server, NULL, order->id, &error);
    require_that(job, "a job was freed under its slab");
    for (int i = 0; i < STACK_COUNT; i++) {
        const struct stack_place *place = &order->stacks[i];
        const char *base = world->server.pool.segment.base;
        const struct stack_data stack = {base + place->pixels, (const uint64_t *)(base + place->stored),
                                         place->frames, place->window_rows, place->line_bytes};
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
    const struct order *order = &device->queue[0];
    *report = (struct report){.kind = REPORT_DONE, .id = order->id};
    if (order->looks) {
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
    const struct order *order = &device->queue[0];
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
        device->queued = 0;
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
        return true;
    }
    if (order->kind == ORDER_PICTURE) {
        device->dies_at = the_world->server.now + PICTURE_S;
        return true;
    }
    require_that(device->queued < device->depth && range_count(order->slices) <= device->offer.most,
                 "a device got more than it has memory for");
    device->queue[device->queued] = *order;
    if (device->queued++ == 0)
        device->done_at = the_world->server.now + duration_of(the_world, device, order);
    return true;
}

bool __wrap_worker_receive(struct server *server, struct worker *worker, struct report *report) {
    struct sim_device *device = &the_world->devices[worker - server->workers];
    /* Like the host, a device that takes one slab at a time answers nothing while it computes. */
    if (device->asked_job && (device->depth > 1 || device->queued == 0)) {
        *report = (struct report){.kind = REPORT_OFFER, .id = device->asked_job, .offer = device->offer};
        device->asked_job = 0;
        return true;
    }
    if (device->queued == 0 || server->now < device->done_at || meets_poison(device))
        return false;
    carry_out(the_world, device, report);
    memmove(device->queue, device->queue + 1, (size_t)--device->queued * sizeof *device->queue);
    if (device->queued > 0)
        device->done_at += duration_of(the_world, device, &device->queue[0]);
    return true;
}
// NOLINTEND(bugprone-reserved-identifier)
