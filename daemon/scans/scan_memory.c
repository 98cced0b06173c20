#include "daemon/scans/scan_memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/jobs/job.h"
#include "daemon/scans/source.h"

/* Rows arrive, are computed and are read at the same time. */
#define SLABS_IN_WINDOW 5

void scan_free(struct server *server, struct scan *scan) {
    if (scan->id)
        source_note_gone(server, scan);
    for (int i = 0; i < STACK_COUNT; i++)
        stack_release(&server->pool, scan->stacks[i]);
    json_decref(scan->metadata);
    json_decref(scan->warnings);
    json_decref(scan->look_key);
    free(scan);
}

static bool may_give_way(const struct scan *scan) {
    return scan->state != SCAN_OPEN && scan->holds == 0 && scan->copies == 0;
}

/* Shared flats and darks are not counted: they stay when the scan goes. */
int64_t scan_memory_bytes(const struct scan *scan) {
    int64_t bytes = 0;
    for (int i = 0; i < STACK_COUNT; i++)
        if (scan->stacks[i] && scan->stacks[i]->users == 1)
            bytes += range_count(scan->stacks[i]->extent);
    return bytes;
}

int64_t scan_memory_available(const struct server *server) {
    int64_t bytes = server->pool.scans.free_bytes;
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        bytes += may_give_way(scan) ? scan_memory_bytes(scan) : 0;
    return bytes;
}

/* What may give way to a new scan: a scan, or else the flats that a source keeps. */
struct tenant {
    struct scan *scan;
    struct source *source;
};

/* In the order in which they would. */
static struct tenant *list_tenants(const struct server *server, int64_t *count) {
    struct tenant *tenants = allocate((size_t)(server->config.max_scans + MOST_SOURCES) * sizeof *tenants);
    *count = 0;
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        if (may_give_way(scan))
            tenants[(*count)++].scan = scan;
    for (struct source *source = server->sources; source; source = source->next)
        tenants[(*count)++].source = source;
    return tenants;
}

static struct stack *stack_of(const struct tenant *tenant, int index) {
    return (tenant->scan ? tenant->scan->stacks : tenant->source->stacks)[index];
}

static void evict(struct server *server, const struct tenant *tenant, json_t *evicted) {
    struct scan *scan = tenant->scan, **at = &server->scans;
    if (!scan) {
        source_drop_flats(server, tenant->source);
        return;
    }
    while (*at != scan)
        at = &(*at)->next;
    log_line(LOG_INFO, "scan %" PRId64 " '%s' gives way to a new one", scan->id, scan->name);
    json_array_append_new(evicted, json_integer(scan->id));
    server->scans_evicted++;
    scan_settle(server, scan);
    *at = scan->next;
    scan_free(server, scan);
}

/* Places the stacks as stack_create would, and takes them out again. */
static bool stacks_fit(struct extents *extents, const struct stack_shape shapes[STACK_COUNT]) {
    int64_t offsets[STACK_COUNT];
    bool fit = true;
    for (int i = 0; i < STACK_COUNT; i++) {
        offsets[i] = shapes[i].frames == 0
                         ? -1
                         : (i > 0 ? extents_take_top : extents_take)(extents, stack_bytes(&shapes[i]));
        fit &= shapes[i].frames == 0 || offsets[i] >= 0;
    }
    for (int i = 0; i < STACK_COUNT; i++)
        if (offsets[i] >= 0)
            extents_give(extents, offsets[i], stack_bytes(&shapes[i]));
    return fit;
}

/* How many of the tenants must give way, or -1 if that would not help. Changes nothing. */
static int64_t plan_evictions(const struct server *server, const struct tenant *tenants, int64_t tenant_count,
                              const struct stack_shape shapes[STACK_COUNT], struct error *error) {
    struct extents trial = server->pool.scans;
    trial.capacity = trial.count + STACK_COUNT * ((size_t)server->config.max_scans + MOST_SOURCES + 1);
    trial.free = allocate(trial.capacity * sizeof *trial.free);
    memcpy(trial.free, server->pool.scans.free, trial.count * sizeof *trial.free);
    int64_t count = 0, evictions = 0;
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        count++;
    bool fit = count < server->config.max_scans && stacks_fit(&trial, shapes);
    for (; evictions < tenant_count && !fit; evictions++) {
        for (int i = 0; i < STACK_COUNT; i++) {
            struct stack *stack = stack_of(&tenants[evictions], i);
            if (stack && ++stack->leaving == stack->users)
                extents_give(&trial, stack->extent.first, range_count(stack->extent));
        }
        count -= tenants[evictions].scan != NULL;
        fit = count < server->config.max_scans && stacks_fit(&trial, shapes);
    }
    for (int64_t n = 0; n < evictions * STACK_COUNT; n++)
        if (stack_of(&tenants[n / STACK_COUNT], n % STACK_COUNT))
            stack_of(&tenants[n / STACK_COUNT], n % STACK_COUNT)->leaving = 0;
    if (!fit && count >= server->config.max_scans)
        error_set(error, STATUS_LIMIT, "the daemon already has max_scans, %" PRId64 " scans, open or in use",
                  count);
    else if (!fit)
        error_set(error, STATUS_NO_MEMORY,
                  "the scan's projections need %s in one piece, beside its flats, but the largest free piece "
                  "is %s: "
                  "try again when other scans have finished",
                  bytes_text(stack_bytes(&shapes[0])).text, bytes_text(extents_largest(&trial)).text);
    extents_destroy(&trial);
    return fit ? evictions : -1;
}

static void close_live_jobs(struct server *server) {
    for (struct job *job = server->jobs; job; job = job->next)
        if (job->serves_live && job->scan && job->scan->state != SCAN_OPEN)
            job_close(job);
}

/* A job that has stopped keeps its scan until the devices are done with its last slabs. */
static bool memory_is_on_its_way(const struct server *server) {
    for (const struct job *job = server->jobs; job; job = job->next)
        if (job->scan && (!job->reader || job->phase == JOB_FAILED || job->scan->state == SCAN_ABORTED))
            return true;
    return false;
}

/* Enough to keep the devices busy with the scan's default settings, but within three quarters of the room, so
 * that the next scan has some. */
static int64_t choose_window(const struct server *server, const struct scan *scan, struct stack_shape shape,
                             int64_t room_bytes) {
    const int64_t slices = SLABS_IN_WINDOW * workers_slab_slices(server);
    int64_t least = 2, wanted = slices;
    struct recipe recipe;
    struct error ignored; /* the jobs may yet bring what the defaults lack */
    if (recipe_begin(&recipe, &scan->settings, &scan->shape, &ignored)) {
        const struct range first_slices = {recipe.slices.first,
                                           min64(recipe.slices.first + slices, recipe.slices.end)};
        least = needs_rows_per_slice(&recipe) + 1;
        wanted = max64(wanted, least + range_count(recipe_rows_for(&recipe, first_slices)));
    }
    shape.window_rows = min64(wanted, shape.rows);
    return stack_fit_window(shape, least, room_bytes / 4 * 3);
}

bool scan_memory_reserve(struct server *server, struct scan *scan, int64_t window_rows, json_t *evicted,
                         struct error *error) {
    const struct scan_shape *shape = &scan->shape;
    struct stack_shape shapes[STACK_COUNT] = {
        {shape->frames, shape->rows, shape->columns, shape->rows, shape->pixel_type,
         scan->kind == SCAN_ROLLING},
        {scan->borrows_flats ? 0 : shape->flats, shape->rows, shape->columns, shape->rows, PIXEL_FLOAT32,
         false},
        {scan->borrows_flats ? 0 : shape->darks, shape->rows, shape->columns, shape->rows, PIXEL_FLOAT32,
         false},
    };
    const int64_t available = scan_memory_available(server);
    int64_t needed = 0;
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++)
        needed += stack_bytes(&shapes[i]);
    if (scan->kind == SCAN_STREAMED)
        shapes[0].window_rows = window_rows > 0 ? min64(window_rows, shape->rows)
                                                : choose_window(server, scan, shapes[0], available - needed);
    needed += stack_bytes(&shapes[0]);
    int64_t tenant_count;
    for (const struct scan *other = server->scans; other; other = other->next)
        source_note_flats(server, other);
    struct tenant *tenants = list_tenants(server, &tenant_count);
    const int64_t evictions = plan_evictions(server, tenants, tenant_count, shapes, error);
    for (int64_t i = 0; i < evictions; i++)
        evict(server, &tenants[i], evicted);
    free(tenants);
    if (evictions < 0 && needed <= server->pool.scans.size) {
        close_live_jobs(server);
        if (memory_is_on_its_way(server))
            return fail(error, STATUS_AGAIN,
                        "memory for the scan may be free in a moment, when cancelled work has stopped");
    }
    if (evictions < 0 && needed > available)
        return fail(error, STATUS_NO_MEMORY,
                    "the scan needs %s (%" PRId64 " bytes), but %s (%" PRId64
                    " bytes) of the daemon's %s for "
                    "scans is free: %sraise the daemon's memory",
                    bytes_text(needed).text, needed, bytes_text(available).text, available,
                    bytes_text(server->pool.scans.size).text,
                    scan->kind == SCAN_HELD ? "send sinograms as a streamed scan, or " : "");
    if (evictions < 0)
        return false;
    for (int i = 0; i < STACK_COUNT; i++)
        if (shapes[i].frames > 0 && !(scan->stacks[i] = stack_create(&server->pool, &shapes[i], i > 0)))
            return fail(error, STATUS_NO_MEMORY, "the scan's %s find no place in the pool", stack_names[i]);
    return true;
}
