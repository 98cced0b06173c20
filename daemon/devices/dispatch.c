#include "daemon/devices/dispatch.h"

#include "daemon/jobs/job.h"
#include "daemon/live/live.h"
#include "daemon/projectors/projector.h"

/* One question at a time, so that a busy worker's channel always has room for its slabs. */
static void ask_for_offer(struct server *server, int device) {
    struct worker *worker = &server->workers[device];
    const uint64_t bit = UINT64_C(1) << device;
    for (const struct job *job = server->jobs; job && !worker->owes_offer; job = job->next) {
        const struct ring *ring = job->delivery.ring;
        /* A new worker must have the reader's ring before it can be given a slab. */
        if (job->phase == JOB_RUNNING && !(job->work.answered & bit) &&
            (!ring || ring->mapped & bit || !ring_reaches(ring, worker)))
            worker->owes_offer = worker_send(
                worker, &(struct order){.kind = ORDER_OFFER, .id = job->id, .recipe = job->recipe}, -1);
    }
    for (const struct projector *own = server->projectors; own && !worker->owes_offer; own = own->next)
        if (own->client && !(own->answered & bit))
            worker->owes_offer = worker_send(
                worker, &(struct order){.kind = ORDER_OFFER, .id = own->id, .recipe = own->recipe}, -1);
}

static struct range absolute_slices(const struct job *job, const struct assignment *slab) {
    const int64_t first = job->recipe.slices.first;
    return (struct range){first + slab->slices.first, first + slab->slices.end};
}

static struct range solved_slices(const struct job *job, const struct assignment *slab) {
    return job->recipe.domain.is_whole ? job->recipe.slices : absolute_slices(job, slab);
}

static void send_order(struct server *server, int device, const struct order *order) {
    struct worker *worker = &server->workers[device];
    if (worker->state == WORKER_READY && !worker_send(worker, order, -1))
        worker_kill(server, worker, &(struct error){STATUS_DEVICE, "its worker takes no orders"});
}

static void order_slab(struct server *server, const struct assignment *slab) {
    struct job *job = slab->work->owner;
    struct order order = {.kind = job->phase == JOB_CENTERING ? ORDER_CENTER : ORDER_SLAB,
                          .id = job->id,
                          .recipe = job->recipe,
                          .inquiry = job->inquiry};
    scan_place_order(job->scan, &order);
    job_inputs_place_order(&job->inputs, &order);
    if (order.kind == ORDER_SLAB) {
        order.kernel = job->work.offers[slab->device].kernel;
        order.slices = absolute_slices(job, slab);
        order.out_segment = job->delivery.ring ? job->delivery.ring->id : POOL_SEGMENT;
        for (int64_t i = 0; i < range_count(order.slices); i++)
            order.out[i] = delivery_take_slot(job, order.slices.first + i);
    }
    send_order(server, slab->device, &order);
}

static void order_call(struct server *server, const struct assignment *slab) {
    struct order order;
    projector_fill_order(slab->work->owner, slab, &order);
    send_order(server, slab->device, &order);
}

void dispatch_forget(struct server *server, int device, int64_t job) {
    send_order(server, device, &(struct order){ORDER_FORGET, .id = job});
}

static void order_turn(struct server *server, const struct assignment *slab) {
    const struct job *job = slab->work->owner;
    send_order(server, slab->device,
               &(struct order){slab->work->stopped ? ORDER_CANCEL : ORDER_RESUME, .id = job->id});
}

void dispatch_orders(struct server *server) {
    for (int device = 0; device < server->worker_count; device++)
        if (server->workers[device].state == WORKER_READY)
            ask_for_offer(server, device);
    for (struct assignment slab; !live_is_suspect(server);) {
        deliveries_offer_passage(server);
        if (!scheduler_next(&server->scheduler, server->now, &slab))
            return;
        (slab.turns > 0                    ? order_turn
         : projector_of(server, slab.work) ? order_call
                                           : order_slab)(server, &slab);
    }
}

static void take_offer(struct server *server, int device, const struct report *report) {
    struct error ignored;
    struct job *job = job_find(server, NULL, report->id, &ignored);
    struct projector *projector = projector_find(server, NULL, report->id, &ignored);
    struct worker *worker = &server->workers[device];
    const bool able = report->error.status == STATUS_OK;
    worker->owes_offer = false;
    if (projector) {
        projector->answered |= UINT64_C(1) << device;
        projector->able |= (uint64_t)able << device;
        projector->offers[device] = report->offer;
    } else if (job && job->phase == JOB_RUNNING) {
        const bool reaches = !job->delivery.ring || ring_reaches(job->delivery.ring, worker);
        work_set_offer(&job->work, device, able && reaches ? &report->offer : NULL);
    } else {
        return;
    }
    if (!able)
        error_set(projector ? &projector->refusal : &job->refusal, report->error.status, "%s: %s",
                  worker->name, report->error.text);
}

static void take_result(struct server *server, int device, const struct report *report) {
    struct worker *worker = &server->workers[device];
    const struct assignment slab = scheduler_finish(&server->scheduler, device, server->now);
    struct projector *projector = projector_of(server, slab.work);
    struct job *job = slab.work->owner;
    if (projector) {
        worker->slabs_done++;
        if (report->error.status != STATUS_OK)
            projector_fail_call(projector, &report->error);
    } else if (report->error.status != STATUS_OK) {
        job_fail(job, &report->error);
    } else if (job->phase == JOB_CENTERING && job->inquiry == INQUIRY_LOOK) {
        job_take_look(server, job, &report->look);
    } else if (job->phase == JOB_CENTERING && job->inquiry == INQUIRY_CALIBRATION) {
        job_take_calibration(server, job, &report->calibration);
    } else if (job->phase == JOB_CENTERING) {
        job_take_center(server, job, &report->center);
    } else if (job->phase == JOB_RUNNING) {
        worker->slabs_done++;
        if (report->has_look)
            job->look = report->look;
        job_take_slab(job, worker, &slab, &report->slab);
    }
}

static void take_iteration(struct server *server, int device, const struct report *report) {
    const struct assignment *slab = scheduler_count_iteration(&server->scheduler, device);
    struct job *job = slab->work->owner;
    if (job->phase == JOB_RUNNING)
        job_take_iteration(job, solved_slices(job, slab), &report->iteration, server->now);
}

void dispatch_reports(struct server *server, struct worker *worker) {
    const int device = (int)(worker - server->workers);
    struct report report;
    while (worker_receive(server, worker, &report))
        if (report.kind == REPORT_MAPPED)
            ring_confirm(server, report.id, device, &report.error);
        else if (report.kind == REPORT_DRAWING)
            server->picture_heard_at = server->now;
        else if (report.kind == REPORT_PICTURE)
            live_take_picture(server, &report);
        else if (report.kind == REPORT_OFFER)
            take_offer(server, device, &report);
        else if (report.kind == REPORT_ITERATION)
            take_iteration(server, device, &report);
        else if (report.kind == REPORT_PAUSED)
            scheduler_pause(&server->scheduler, device, server->now);
        else
            take_result(server, device, &report);
}

static void lose_slab(struct server *server, const struct assignment *slab) {
    const struct worker *worker = &server->workers[slab->device];
    struct projector *projector = projector_of(server, slab->work);
    if (projector) {
        error_set(&projector->refusal, STATUS_DEVICE, "%s: %s", worker->name, worker->last_fault.text);
        return;
    }
    struct job *job = slab->work->owner;
    const struct range slices = absolute_slices(job, slab);
    job->totals.slice_iterations -= slab->iterations * range_count(slices);
    error_set(&job->refusal, STATUS_DEVICE, "%s: %s", worker->name, worker->last_fault.text);
    for (int64_t slice = slices.first; slice < slices.end && job->phase == JOB_RUNNING; slice++)
        delivery_return_slot(&job->delivery, slice);
}

void dispatch_device_lost(struct server *server, int device) {
    const struct scheduled_device *lost = &server->scheduler.devices[device];
    for (int i = 0; i < lost->queued; i++)
        lose_slab(server, &lost->queue[i]);
    for (int i = 0; i < lost->paused_count; i++)
        lose_slab(server, &lost->paused[i]);
    for (struct job *job = server->jobs; job; job = job->next)
        if (job->work.bound_to >> device & 1)
            job->totals.slice_iterations = 0;
    scheduler_device_down(&server->scheduler, device);
    live_lose_device(server, device);
}
