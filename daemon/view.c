#include "daemon/view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/job.h"

static void end_center_job(struct server *server, struct live_view *view) {
    struct error ignored;
    struct job *job = view->center_job ? job_find(server, NULL, view->center_job, &ignored) : NULL;
    if (job && view->reader && (job->phase == JOB_WAITING || job->phase == JOB_CENTERING))
        return;
    if (job)
        job_close(job);
    view->center_job = 0;
}

/* A job that nobody reads makes no slice, but still has the centre found. */
static void begin_center_job(struct server *server, struct live_view *view, struct scan *scan) {
    struct error ignored;
    json_t *settings = json_deep_copy(view->settings);
    struct job *job =
        job_create(server, scan, &(struct open_job_request){.settings = settings}, view->reader, &ignored);
    json_decref(settings);
    if (job)
        job->serves_a_view = true;
    view->center_scan = scan->id;
    view->center_revision = scan->revision;
    view->center_job = job ? job->id : 0;
}

void view_close(struct live_view *view) {
    view->reader = NULL;
}

static bool can_show(const struct scan *scan) {
    return !scan->deleted && !scan->is_copy && scan->content == CONTENT_PROJECTIONS &&
           scan->kind != SCAN_STREAMED && scan->state != SCAN_ABORTED &&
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
static struct scan *scan_of(struct server *server, const struct live_view *view, struct settings *settings) {
    struct error ignored;
    for (int64_t before = INT64_MAX;;) {
        struct scan *found = NULL;
        for (struct scan *scan = server->scans; scan; scan = scan->next)
            if ((view->scan_id == 0 || view->scan_id == scan->id) && scan->id < before && can_show(scan))
                found = scan;
        if (!found || (view_settings(view, found, settings, &ignored) && has_its_flats(found, settings)))
            return found;
        before = found->id;
    }
}

static double center_for(struct server *server, struct live_view *view, struct scan *scan,
                         const struct settings *settings) {
    const struct stack *projections = scan->stacks[STACK_PROJECTIONS];
    if (!isnan(settings->center) || !isnan(scan->center.column))
        return isnan(settings->center) ? scan->center.column : settings->center;
    if (scan->kind == SCAN_HELD && (scan->settled || projections->whole_frames == scan->shape.frames) &&
        !view->center_job && (view->center_scan != scan->id || view->center_revision != scan->revision))
        begin_center_job(server, view, scan);
    return server->last_center_columns == scan->shape.columns ? server->last_center
                                                              : (double)(scan->shape.columns - 1) / 2;
}

static void tell_failure(struct live_view *view, const struct error *reason) {
    json_t *event = message_from_error("view_failed", reason);
    view->failure = *reason;
    json_object_set_new(event, "view", json_integer(view->id));
    client_tell(view->reader, event);
    view->behind = false;
}

static void give_back_picture(struct server *server, struct live_view *view) {
    if (view->bytes > 0)
        extents_give(&server->pool.slices, view->offset, view->bytes);
    view->bytes = 0;
    if (view->ring)
        view->ring->users--;
    view->ring = NULL;
}

/* In the reader's ring if it has offered enough, which the device has mapped; else in the pool. */
static bool place_picture(struct server *server, struct live_view *view, int64_t bytes, struct order *order) {
    struct error ignored;
    struct ring *ring = ring_find(server, view->reader, view->room.ring, RING_OUTPUT, &ignored);
    if (ring && bytes <= view->room.bytes && ring->mapped >> server->view_device & 1) {
        view->ring = ring;
        ring->users++;
        order->out_segment = ring->id;
        order->out[0] = view->offset = view->room.offset;
        return true;
    }
    order->out_segment = POOL_SEGMENT;
    order->out[0] = view->offset = extents_take(&server->pool.slices, bytes);
    view->bytes = view->offset >= 0 ? bytes : 0;
    return view->bytes > 0;
}

static bool same_subject(struct view_subject a, struct view_subject b) {
    return a.revision == b.revision && a.scan == b.scan && a.whole_frames == b.whole_frames &&
           a.scan_revision == b.scan_revision && a.center == b.center &&
           a.center_is_provisional == b.center_is_provisional;
}

/* A view of one scan would otherwise wait for it for ever. */
static void tell_if_scan_is_gone(struct server *server, struct live_view *view) {
    const struct view_subject nothing = {.revision = view->revision, .scan = -1};
    struct error error;
    if (view->scan_id == 0 || (same_subject(nothing, view->drawn) && !view->behind))
        return;
    const struct scan *scan = scan_find(server, view->scan_id, &error);
    if (scan && scan->state != SCAN_ABORTED)
        return;
    view->drawn = nothing;
    tell_failure(view, scan ? &scan->abort_reason : &error);
}

/* True if it has ordered a picture. */
static bool order_picture(struct server *server, struct live_view *view) {
    struct settings settings;
    struct scan *scan = scan_of(server, view, &settings);
    struct order order;
    struct error error;
    if (!scan) {
        tell_if_scan_is_gone(server, view);
        return false;
    }
    const struct view_subject subject = {view->revision,
                                         scan->id,
                                         scan->stacks[STACK_PROJECTIONS]->whole_frames,
                                         scan_revision(scan),
                                         center_for(server, view, scan, &settings),
                                         isnan(settings.center) && isnan(scan->center.column)};
    if (same_subject(subject, view->drawn) && !view->behind)
        return false;
    const bool failed_before = view->failure.status != STATUS_OK &&
                               view->drawn.revision == subject.revision && view->drawn.scan == subject.scan;
    view->drawn = subject;
    if (failed_before && view->behind) /* a cut may have lost the news */
        tell_failure(view, &view->failure);
    if (failed_before)
        return false;
    bool ok = view_plan(server, view, scan, &order, &error);
    const int64_t bytes = ok ? 4 * (int64_t)order.picture.plane.width * order.picture.plane.height : 0;
    ok = ok &&
         (bytes <= server->pool.slices.size / 2 ||
          fail(&error, STATUS_NO_MEMORY, "a picture needs %s, more than half of slice_memory: set max_size",
               bytes_text(bytes).text));
    if (!ok) {
        tell_failure(view, &error);
        return false;
    }
    view->failure.status = STATUS_OK;
    view->behind = true;
    view->due_at = fmax(view->due_at + 1 / view->options.max_rate_hz, server->now);
    return place_picture(server, view, bytes, &order) &&
           worker_send(&server->workers[server->view_device], &order, -1);
}

static bool choose_device(struct server *server) {
    const struct worker *workers = server->workers;
    if (server->holds_view_frames && workers[server->view_device].state == WORKER_READY)
        return true;
    for (int i = 0; i < server->worker_count; i++)
        if (workers[i].state == WORKER_READY &&
            (workers[server->view_device].state != WORKER_READY ||
             workers[i].card.rate_gups > workers[server->view_device].card.rate_gups))
            server->view_device = i;
    return workers[server->view_device].state == WORKER_READY;
}

static bool is_at_rest(const struct server *server, const struct live_view *view) {
    return view->id != server->view_being_drawn && view->borrowers == 0;
}

static void tidy(struct server *server) {
    for (struct live_view **at = &server->views, *view; (view = *at);) {
        end_center_job(server, view);
        if (is_at_rest(server, view))
            give_back_picture(server, view);
        if (view->reader || !is_at_rest(server, view)) {
            at = &view->next;
            continue;
        }
        *at = view->next;
        json_decref(view->settings);
        json_decref(view->frames.key);
        json_decref(view->header);
        free(view);
    }
}

/* The worker's other thread may go on reporting, so the worker is not silent. */
static void end_hung_picture(struct server *server) {
    struct error fault;
    if (!server->view_being_drawn ||
        server->now - server->picture_heard_at <= server->config.worker_timeout_s)
        return;
    error_set(&fault, STATUS_DEVICE, "a picture made no progress for %g s", server->config.worker_timeout_s);
    worker_kill(server, &server->workers[server->view_device], &fault);
}

void views_advance(struct server *server) {
    tidy(server);
    end_hung_picture(server);
    if (server->view_being_drawn || (!server->views && !server->holds_view_frames) || !choose_device(server))
        return;
    if (!server->views &&
        worker_send(&server->workers[server->view_device], &(struct order){.kind = ORDER_PICTURE}, -1)) {
        server->holds_view_frames = false;
        server->view_being_drawn = -1;
        server->picture_heard_at = server->now;
    }
    for (struct live_view **at = &server->views, *view; (view = *at); at = &view->next)
        if (view->reader && !view->awaits_read && view->bytes == 0 && server->now >= view->due_at &&
            order_picture(server, view)) {
            server->view_being_drawn = view->id;
            server->view_ordered_at = server->picture_heard_at = server->now;
            server->holds_view_frames = true;
            /* To the back of the queue. */
            *at = view->next;
            view->next = NULL;
            LIST_APPEND(server->views, view);
            return;
        }
}

static struct live_view *take_drawn_view(struct server *server) {
    struct live_view *view = server->views;
    while (view && (view->id != server->view_being_drawn || !view->reader))
        view = view->next;
    server->view_being_drawn = 0;
    return view;
}

void views_take_picture(struct server *server, const struct report *report) {
    const struct picture_result *result = &report->picture;
    struct live_view *view = take_drawn_view(server);
    struct error ignored;
    server->suspect_pictures = max64(0, server->suspect_pictures - 1);
    if (!view || !scan_find(server, view->drawn.scan, &ignored))
        return;
    view->strikes = 0;
    view->behind = result->behind;
    if (report->error.status != STATUS_OK)
        tell_failure(view, &report->error);
    if (report->error.status != STATUS_OK || result->frames == 0)
        return;
    json_object_update_new(view->header, json_pack("{sI sI sI}", "frames", (json_int_t)result->frames,
                                                   "first_frame", (json_int_t)result->first_frame,
                                                   "last_frame", (json_int_t)result->last_frame));
    if (view->ring) {
        json_object_update_new(view->header,
                               json_pack("{sI si sO}", "offset", (json_int_t)view->offset, "first_line", 0,
                                         "lines", json_object_get(view->header, "height")));
        client_tell(view->reader, json_incref(view->header));
    } else {
        link_post_bands(client_data_link(view->reader), json_incref(view->header),
                        server->pool.segment.base + view->offset, view->bytes, view->band_bytes,
                        &view->borrowers);
    }
    view->awaits_read = true;
}

void views_lose_device(struct server *server, int device) {
    if (device != server->view_device)
        return;
    server->holds_view_frames = false;
    struct live_view *view = take_drawn_view(server);
    if (!view)
        return;
    server->suspect_pictures = 0;
    for (const struct live_view *each = server->views; each; each = each->next)
        server->suspect_pictures++;
    view->due_at = server->now;
    if (++view->strikes >= MOST_STRIKES)
        tell_failure(view, &server->workers[device].last_fault);
}

bool views_are_suspect(const struct server *server) {
    return server->view_being_drawn && server->suspect_pictures > 0 &&
           server->now - server->view_ordered_at < server->config.worker_timeout_s;
}

bool views_are_waiting(const struct server *server) {
    for (const struct live_view *view = server->views; view && !server->view_being_drawn; view = view->next)
        if (view->reader && !view->awaits_read && (server->now < view->due_at || view->bytes > 0))
            return true;
    return false;
}
