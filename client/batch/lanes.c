#include "client/batch/lanes.h"

#include <math.h>
#include <unistd.h>

#include "client/batch/item.h"

#define RECONNECT_US 200000

struct pass {
    struct batch *batch;
    bool is_for_ranges;
    struct crew crew;
    pthread_mutex_t mutex; /* for all below, the items' states, and the terminal */
    int64_t next, finished, total;
    double pixels_done, pixels, started_at;
    int lane_count;
    bool wants_one_lane;
    struct lane {
        struct listener listener; /* first, so that it is the lane */
        struct pass *pass;
        const struct item *item;
        double pixels_done;
    } lanes[MOST_LANES];
};

static bool is_due(const struct pass *pass, const struct item *item) {
    if (!pass->is_for_ranges)
        return item->state == ITEM_PENDING;
    return (item->state == ITEM_PENDING || item->state == ITEM_DONE) && item->takes_one_range &&
           isnan(item->own_range.low);
}

/* ---- The daemon */

void lanes_disconnect(struct batch *batch) {
    if (batch->connection)
        tomod_disconnect(batch->connection->client);
    free(batch->connection);
    batch->connection = NULL;
}

static bool is_connected(struct upload *connection, struct error *error) {
    json_t *status = library_status(connection->client, error);
    if (status)
        connection->daemon_has_state = json_is_object(json_object_get(status, "state"));
    json_decref(status);
    return status;
}

/* A private daemon has room for each lane's scan, within a third of the machine. It is replaced if it has
 * not. */
static bool connect_for(struct pass *pass, double patience_s, struct error *error) {
    struct batch *batch = pass->batch;
    int64_t pool_bytes = 0, slice_bytes = 0;
    for (const struct item *item = batch->items; item < batch->items + batch->count; item++) {
        pool_bytes = max64(pool_bytes, is_due(pass, item) ? item->pool_bytes : 0);
        slice_bytes = max64(slice_bytes, is_due(pass, item) ? item->slice_bytes : 0);
    }
    pool_bytes = max64(pool_bytes, min64(pool_bytes * batch->options.lanes,
                                         sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 3));
    const struct upload *old = batch->connection;
    if (old && old->needs.pool_bytes >= pool_bytes && old->needs.slice_bytes >= slice_bytes &&
        is_connected(batch->connection, error))
        return true;
    lanes_disconnect(batch);
    struct upload *connection = batch->connection = calloc(1, sizeof *connection);
    if (!connection)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    connection->server = batch->flags->server;
    connection->private = batch->flags->private;
    connection->needs.pool_bytes = pool_bytes;
    connection->needs.slice_bytes = slice_bytes;
    for (const double until = now_s() + patience_s; !upload_connect(connection, error); usleep(RECONNECT_US))
        if (now_s() > until || !batch->listener->goes_on(batch->listener, error))
            return false;
    return is_connected(connection, error);
}

static double patience_for(const struct batch *batch) {
    if (!batch->connection)
        return 0;
    return !isnan(batch->options.reconnect_s)    ? batch->options.reconnect_s
           : batch->options.watch                ? INFINITY
           : batch->connection->daemon_has_state ? RECONNECT_S
                                                 : 0;
}

/* ---- A lane */

static void note_progress(const struct listener *listener, const struct progress *progress) {
    struct lane *lane = (struct lane *)listener;
    pthread_mutex_lock(&lane->pass->mutex);
    if (progress)
        lane->pixels_done = lane->item->pixels * (double)progress->done / (double)progress->total;
    pthread_mutex_unlock(&lane->pass->mutex);
}

static bool goes_on(const struct listener *listener, struct error *error) {
    const struct listener *users = ((const struct lane *)listener)->pass->batch->listener;
    return users->goes_on(users, error);
}

static double share_done(const struct pass *pass) {
    double done = pass->pixels_done;
    for (int i = 0; i < pass->lane_count; i++)
        done += pass->lanes[i].pixels_done;
    return done / pass->pixels;
}

void lanes_tell_failure(struct batch *batch, struct item *item) {
    struct error error;
    if (item->is_told || !item->failure)
        return;
    batch->say("%s has failed: %s", item->name, item->failure->text);
    if (!ledger_note_failure(&batch->report.ledger, item_subject(item), item->failure->text, &error))
        batch->say("warning: %s", error.text);
    item->is_told = batch->report_is_stale = true;
}

static void tell_success(const struct pass *pass, const struct item *item, const json_t *report,
                         double seconds) {
    const struct batch *batch = pass->batch;
    const json_t *lists[] = {json_object_get(json_object_get(report, "input"), "warnings"),
                             json_object_get(report, "warnings")};
    for (size_t k = 0; k < COUNT_OF(lists); k++)
        for (size_t i = 0; i < json_array_size(lists[k]); i++)
            batch->say("warning: %s: %s", item->name, json_string_value(json_array_get(lists[k], i)));
    char left[48] = "";
    if (pass->finished < pass->total)
        snprintf(left, sizeof left, "; %s left",
                 duration_text((now_s() - pass->started_at) * (1 / share_done(pass) - 1)).text);
    if (batch->options.quiet)
        return;
    if (pass->is_for_ranges)
        batch->say("%" PRId64 "/%" PRId64 ": %s has the range %g:%g%s", pass->finished, pass->total,
                   item->name, item->own_range.low, item->own_range.high, left);
    else
        batch->say("%" PRId64 "/%" PRId64 ": wrote %s, centre %.2f, in %.1f s%s", pass->finished, pass->total,
                   item->output,
                   json_number_value(json_object_get(json_object_get(report, "settings"), "center")), seconds,
                   left);
}

static struct item *take_item(struct lane *lane) {
    struct pass *pass = lane->pass;
    pthread_mutex_lock(&pass->mutex);
    while (pass->next < pass->batch->count && !is_due(pass, &pass->batch->items[pass->next]))
        pass->next++;
    struct item *item = pass->next < pass->batch->count ? &pass->batch->items[pass->next++] : NULL;
    lane->item = item;
    pthread_mutex_unlock(&pass->mutex);
    return item;
}

/* A scan gets a second try if the daemon was lost, or was full of the other lanes' scans. */
static bool do_item(struct lane *lane, struct item *item, struct error *error) {
    struct pass *pass = lane->pass;
    struct batch *batch = pass->batch;
    const double start = now_s();
    struct error failure;
    json_t *report = NULL;
    const bool ok = pass->is_for_ranges ? item_find_range(batch, item, &lane->listener, &failure)
                                        : item_make(batch, item, &lane->listener, &report, &failure);
    json_t *status = ok ? NULL : library_status(batch->connection->client, error);
    const bool is_lost = !ok && !status,
               is_crowded = !ok && failure.status == STATUS_NO_MEMORY && pass->lane_count > 1;
    const bool is_stopped = !ok && !goes_on(&lane->listener, error);
    pthread_mutex_lock(&pass->mutex);
    lane->pixels_done = 0;
    if (is_stopped || is_crowded || (is_lost && !item->is_retried)) {
        item->is_retried |= is_lost;
        pass->wants_one_lane |= is_crowded;
    } else {
        pass->finished++;
        item->has_run = true;
        pass->pixels_done += item->pixels;
        if (ok) {
            item->state = pass->is_for_ranges ? item->state : ITEM_DONE;
            item->is_written |= item->is_in_ledger = !pass->is_for_ranges;
            item->is_told = item->is_retried = false;
            batch->report_is_stale = true;
            tell_success(pass, item, report, now_s() - start);
        } else {
            item_fail(item, &failure);
            lanes_tell_failure(batch, item);
        }
    }
    pthread_mutex_unlock(&pass->mutex);
    json_decref(status);
    json_decref(report);
    return !is_lost && !is_stopped;
}

static bool run_lane(void *context, struct error *error) {
    struct lane *lane = context;
    for (struct item *item; crew_goes_on(&lane->pass->crew, error);)
        if (!(item = take_item(lane)) || !do_item(lane, item, error))
            return !item;
    return false;
}

/* ---- All the lanes */

static void look_on(struct pass *pass) {
    struct batch *batch = pass->batch;
    pthread_mutex_lock(&pass->mutex);
    const bool writes =
        batch->options.stage == STAGE_ALL && batch->report_is_stale && report_is_due(&batch->report);
    batch->listener->progress(batch->listener, &(struct progress){pass->finished, pass->total, "scans",
                                                                  .elapsed_s = now_s() - pass->started_at,
                                                                  .share = share_done(pass)});
    pthread_mutex_unlock(&pass->mutex);
    if (writes) /* a failure shows at the end */
        report_write(&batch->report, &(struct error){0});
}

static bool go_through(struct pass *pass, struct error *error) {
    struct batch *batch = pass->batch;
    pass->crew = (struct crew)CREW_INIT(batch->listener);
    pass->lane_count = pass->wants_one_lane ? 1 : (int)batch->options.lanes;
    pass->next = 0;
    for (struct lane *lane = pass->lanes; lane < pass->lanes + pass->lane_count; lane++)
        *lane = (struct lane){{NULL, note_progress, goes_on}, pass, NULL, 0};
    for (int i = 0; i < pass->lane_count; i++)
        crew_start(&pass->crew, 1, run_lane, &pass->lanes[i]);
    while (!crew_is_done(&pass->crew))
        look_on(pass);
    batch->listener->progress(batch->listener, NULL);
    return crew_finish(&pass->crew, error);
}

static bool run(struct batch *batch, bool is_for_ranges, struct error *error) {
    struct pass pass = {batch, is_for_ranges, .mutex = PTHREAD_MUTEX_INITIALIZER};
    for (const struct item *item = batch->items; item < batch->items + batch->count; item++) {
        pass.total += is_due(&pass, item);
        pass.pixels += is_due(&pass, item) ? item->pixels : 0;
    }
    while (pass.finished < pass.total) {
        if (!connect_for(&pass, patience_for(batch), error))
            return false;
        pass.started_at = pass.started_at > 0 ? pass.started_at : now_s();
        if (go_through(&pass, error))
            continue;
        if (!batch->listener->goes_on(batch->listener, error) || error->status == STATUS_SYSTEM)
            return false;
        batch->say("warning: %s; connecting again", error->text);
    }
    return true;
}

bool lanes_find_ranges(struct batch *batch, struct error *error) {
    return run(batch, true, error);
}

bool lanes_make_volumes(struct batch *batch, struct error *error) {
    return run(batch, false, error);
}
