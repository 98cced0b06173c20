#include "daemon/live/live.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/jobs/job.h"

static void end_center_job(struct server *server, struct live_view *live) {
    struct error ignored;
    struct job *job = live->center_job ? job_find(server, NULL, live->center_job, &ignored) : NULL;
    if (job && live->reader && (job->phase == JOB_WAITING || job->phase == JOB_CENTERING))
        return;
    if (job)
        job_close(job);
    live->center_job = 0;
}

/* A job that nobody reads makes no slice, but still has the centre found. */
static void begin_center_job(struct server *server, struct live_view *live, struct scan *scan) {
    struct error ignored;
    json_t *settings = json_deep_copy(live->settings);
    json_object_update_new(settings,
                           json_pack("{ss ss ss}", "align", "none", "checks", "none", "rings", "none"));
    struct job *job =
        job_create(server, scan, &(struct open_job_request){.settings = settings}, live->reader, &ignored);
    json_decref(settings);
    if (job)
        job->serves_live = true;
    live->center_scan = scan->id;
    live->center_revision = scan->revision + live->revision;
    live->center_job = job ? job->id : 0;
}

void live_close(struct live_view *live) {
    live->reader = NULL;
}

static bool can_show(const struct scan *scan) {
    return scan_is_acquisition(scan) && scan->kind != SCAN_STREAMED && scan->state != SCAN_ABORTED &&
           scan->stacks[STACK_PROJECTIONS]->whole_frames > 0;
}

static bool has_its_flats(const struct scan *scan, const struct settings *settings) {
    const struct recipe recipe = {.scan = scan->shape, .settings = *settings};
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++) {
        const struct stack *stack = scan->stacks[i];
        if (stack && recipe_uses_stack(&recipe, i) && !stack->settled &&
            stack->whole_frames < stack->shape.frames &&
            !(i == STACK_FLATS && settings->flats_before > 0 &&
              stack->whole_frames >= settings->flats_before))
            return false;
    }
    return true;
}

/* A scan that waits for its flats is passed over, so that the one before it still answers to changes. */
static struct scan *scan_of(struct server *server, const struct live_view *live, struct settings *settings) {
    struct error ignored;
    for (int64_t before = INT64_MAX;;) {
        struct scan *found = NULL;
        for (struct scan *scan = server->scans; scan; scan = scan->next)
            if ((live->scan_id == 0 || live->scan_id == scan->id) && scan->id < before && can_show(scan))
                found = scan;
        if (!found || (live_settings(live, found, settings, &ignored) && has_its_flats(found, settings)))
            return found;
        before = found->id;
    }
}

/* Has what is on auto found, once that can be done. */
static bool settle_geometry(struct server *server, struct live_view *live, struct scan *scan,
                            struct settings *settings) {
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    if (live_take_findings(server, scan, settings))
        return true;
    if (scan->kind == SCAN_HELD && (scan->settled || projections->whole_frames == scan->shape.frames) &&
        !live->center_job &&
        (live->center_scan != scan->id || live->center_revision != scan->revision + live->revision))
        begin_center_job(server, live, scan);
    return false;
}

static void tell_failure(struct live_view *live, const struct error *reason) {
    json_t *event = message_from_error("view_failed", reason);
    live->failure = *reason;
    json_object_set_new(event, "view", json_integer(live->id));
    client_tell(live->reader, event);
    live->behind = false;
}

static void give_back_picture(struct server *server, struct live_view *live) {
    slice_place_free(&live->place, &server->pool);
    if (live->ring)
        live->ring->users--;
    live->ring = NULL;
}

/* In the reader's ring if it has offered enough, which the device has mapped; else in the pool. */
static bool place_picture(struct server *server, struct live_view *live, int64_t bytes, struct order *order) {
    struct error ignored;
    struct ring *ring = ring_find(server, live->reader, live->room.ring, RING_OUTPUT, &ignored);
    if (ring && bytes <= live->room.bytes && ring->mapped >> server->live_device & 1) {
        live->ring = ring;
        ring->users++;
        order->out_segment = ring->id;
        order->out[0] = live->offset = live->room.offset;
        return true;
    }
    const bool placed = slice_place_lend(&live->place, &server->pool, bytes) ||
                        (slice_memory_unsent(live->reader) < MOST_COPIED_BYTES &&
                         slice_place_pass(&live->place, &server->pool, bytes));
    order->out_segment = POOL_SEGMENT;
    order->out[0] = live->place.offset;
    return placed;
}

static bool same_subject(struct live_subject a, struct live_subject b) {
    return a.revision == b.revision && a.scan == b.scan && a.whole_frames == b.whole_frames &&
           a.scan_revision == b.scan_revision && a.center == b.center &&
           a.center_is_provisional == b.center_is_provisional;
}

/* A live view of one scan would otherwise wait for it for ever. */
static void tell_if_scan_is_gone(struct server *server, struct live_view *live) {
    const struct live_subject nothing = {.revision = live->revision, .scan = -1};
    struct error error;
    if (live->scan_id == 0 || (same_subject(nothing, live->drawn) && !live->behind))
        return;
    const struct scan *scan = scan_find(server, live->scan_id, &error);
    if (scan && scan->state != SCAN_ABORTED)
        return;
    live->drawn = nothing;
    tell_failure(live, scan ? &scan->abort_reason : &error);
}

/* True if it has ordered a picture. */
static bool order_picture(struct server *server, struct live_view *live) {
    struct settings settings;
    struct scan *scan = scan_of(server, live, &settings);
    struct order order;
    struct error error;
    if (!scan) {
        tell_if_scan_is_gone(server, live);
        return false;
    }
    const bool is_settled = settle_geometry(server, live, scan, &settings);
    const struct live_subject subject = {live->revision,
                                         scan->id,
                                         scan->stacks[STACK_PROJECTIONS]->whole_frames,
                                         scan_revision(scan),
                                         isnan(settings.center) ? 0 : settings.center,
                                         !is_settled};
    if (same_subject(subject, live->drawn) && !live->behind)
        return false;
    const bool failed_before = live->failure.status != STATUS_OK &&
                               live->drawn.revision == subject.revision && live->drawn.scan == subject.scan;
    live->drawn = subject;
    if (failed_before && live->behind) /* a cut may have lost the news */
        tell_failure(live, &live->failure);
    if (failed_before)
        return false;
    bool ok = live_plan(server, live, scan, &order, &error);
    const int64_t bytes = ok ? 4 * (int64_t)order.picture.plane.width * order.picture.plane.height : 0;
    ok = ok &&
         (bytes <= server->pool.slices.size / 2 ||
          fail(&error, STATUS_NO_MEMORY, "a picture needs %s, more than half of slice_memory: set max_size",
               bytes_text(bytes).text));
    if (!ok) {
        tell_failure(live, &error);
        return false;
    }
    live->failure.status = STATUS_OK;
    live->behind = true;
    live->due_at = fmax(live->due_at + 1 / live->options.max_rate_hz, server->now);
    return place_picture(server, live, bytes, &order) &&
           worker_send(&server->workers[server->live_device], &order, -1);
}

static bool choose_device(struct server *server) {
    const struct worker *workers = server->workers;
    if (server->holds_live_frames && workers[server->live_device].state == WORKER_READY)
        return true;
    for (int i = 0; i < server->worker_count; i++)
        if (workers[i].state == WORKER_READY &&
            (workers[server->live_device].state != WORKER_READY ||
             workers[i].card.rate_gups > workers[server->live_device].card.rate_gups))
            server->live_device = i;
    return workers[server->live_device].state == WORKER_READY;
}

static bool is_at_rest(const struct server *server, const struct live_view *live) {
    return live->id != server->live_being_drawn && live->borrowers == 0;
}

static void tidy(struct server *server) {
    for (struct live_view **at = &server->live_views, *live; (live = *at);) {
        end_center_job(server, live);
        if (is_at_rest(server, live))
            give_back_picture(server, live);
        if (live->reader || !is_at_rest(server, live)) {
            at = &live->next;
            continue;
        }
        *at = live->next;
        json_decref(live->settings);
        json_decref(live->frames.key);
        json_decref(live->header);
        free(live);
    }
}

/* The worker's other thread may go on reporting, so the worker is not silent. */
static void end_hung_picture(struct server *server) {
    struct error fault;
    if (!server->live_being_drawn ||
        server->now - server->picture_heard_at <= server->config.worker_timeout_s)
        return;
    error_set(&fault, STATUS_DEVICE, "a picture made no progress for %g s", server->config.worker_timeout_s);
    worker_kill(server, &server->workers[server->live_device], &fault);
}

void live_advance(struct server *server) {
    tidy(server);
    end_hung_picture(server);
    if (server->live_being_drawn || (!server->live_views && !server->holds_live_frames) ||
        !choose_device(server))
        return;
    if (!server->live_views &&
        worker_send(&server->workers[server->live_device], &(struct order){.kind = ORDER_PICTURE}, -1)) {
        server->holds_live_frames = false;
        server->live_being_drawn = -1;
        server->picture_heard_at = server->now;
    }
    for (struct live_view **at = &server->live_views, *live; (live = *at); at = &live->next)
        if (live->reader && !live->awaits_read && live->place.bytes == 0 && server->now >= live->due_at &&
            order_picture(server, live)) {
            server->live_being_drawn = live->id;
            server->live_ordered_at = server->picture_heard_at = server->now;
            server->holds_live_frames = true;
            /* To the back of the queue. */
            *at = live->next;
            live->next = NULL;
            LIST_APPEND(server->live_views, live);
            return;
        }
}

static struct live_view *take_drawn(struct server *server) {
    struct live_view *live = server->live_views;
    while (live && (live->id != server->live_being_drawn || !live->reader))
        live = live->next;
    server->live_being_drawn = 0;
    return live;
}

void live_take_picture(struct server *server, const struct report *report) {
    const struct picture_result *result = &report->picture;
    struct live_view *live = take_drawn(server);
    struct error ignored;
    server->suspect_pictures = max64(0, server->suspect_pictures - 1);
    if (!live || !scan_find(server, live->drawn.scan, &ignored))
        return;
    live->strikes = 0;
    live->behind = result->behind;
    if (report->error.status != STATUS_OK)
        tell_failure(live, &report->error);
    if (report->error.status != STATUS_OK || result->frames == 0)
        return;
    json_object_update_new(live->header, json_pack("{sI sI sI}", "frames", (json_int_t)result->frames,
                                                   "first_frame", (json_int_t)result->first_frame,
                                                   "last_frame", (json_int_t)result->last_frame));
    if (live->ring) {
        json_object_update_new(live->header,
                               json_pack("{sI si sO}", "offset", (json_int_t)live->offset, "first_line", 0,
                                         "lines", json_object_get(live->header, "height")));
        client_tell(live->reader, json_incref(live->header));
    } else {
        link_post_bands(client_data_link(live->reader), json_incref(live->header),
                        slice_place_pixels(&live->place, &server->pool), live->place.bytes, live->band_bytes,
                        &live->borrowers);
    }
    live->awaits_read = true;
}

void live_lose_device(struct server *server, int device) {
    if (device != server->live_device)
        return;
    server->holds_live_frames = false;
    struct live_view *live = take_drawn(server);
    if (!live)
        return;
    server->suspect_pictures = 0;
    for (const struct live_view *each = server->live_views; each; each = each->next)
        server->suspect_pictures++;
    live->due_at = server->now;
    if (++live->strikes >= MOST_STRIKES)
        tell_failure(live, &server->workers[device].last_fault);
}

bool live_is_suspect(const struct server *server) {
    return server->live_being_drawn && server->suspect_pictures > 0 &&
           server->now - server->live_ordered_at < server->config.worker_timeout_s;
}

bool live_is_waiting(const struct server *server) {
    for (const struct live_view *live = server->live_views; live && !server->live_being_drawn;
         live = live->next)
        if (live->reader && !live->awaits_read && (server->now < live->due_at || live->place.bytes > 0))
            return true;
    return false;
}
