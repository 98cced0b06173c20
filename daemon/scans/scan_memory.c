#include "daemon/scans/scan_memory.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/jobs/job.h"
#include "daemon/scans/eviction.h"
#include "daemon/scans/source.h"

/* Rows arrive, are computed and are read at the same time. */
#define SLABS_IN_WINDOW 5

void scan_free(struct server *server, struct scan *scan) {
    state_forget_scan(server, scan);
    if (scan->id)
        source_note_gone(server, scan);
    for (int i = 0; i < STACK_COUNT; i++)
        stack_release(&server->pool, scan->stacks[i]);
    json_decref(scan->metadata);
    json_decref(scan->warnings);
    json_decref(scan->look_key);
    json_decref(scan->calibration_notes);
    free(scan);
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
        for (int i = 0;
             i < STACK_COUNT && scan->claims == 0 && eviction_cost(server, scan, NULL) == COST_NOTHING; i++)
            if (scan->stacks[i] && scan->stacks[i]->users == 1 && !scan->stacks[i]->is_spooled)
                bytes += range_count(scan->stacks[i]->extent);
    return bytes;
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
static int64_t choose_window(const struct server *server, const struct scan *scan,
                             const struct open_scan_request *request, struct stack_shape shape,
                             int64_t room_bytes) {
    const int64_t slices = SLABS_IN_WINDOW * workers_slab_slices(server);
    int64_t least = 2, wanted = slices;
    struct recipe recipe;
    struct error ignored; /* the jobs may yet bring what the defaults lack */
    struct scan_shape planned = scan->shape;
    planned.motion = request->shape.motion;
    if (recipe_begin(&recipe, &scan->settings, &planned, &ignored)) {
        const struct range first_slices = {recipe.slices.first,
                                           min64(recipe.slices.first + slices, recipe.slices.end)};
        least = needs_rows_per_slice(&recipe) + 1;
        wanted = max64(wanted, least + range_count(recipe_rows_for(&recipe, first_slices)));
    }
    shape.window_rows = min64(wanted, shape.rows);
    return stack_fit_window(shape, least, room_bytes / 4 * 3);
}

static bool create_stacks(struct server *server, struct scan *scan, const struct demand *demand,
                          enum area area, struct error *error) {
    bool ok = true;
    for (int i = 0; ok && i < STACK_COUNT; i++)
        if (demand->shapes[i].frames > 0)
            ok = (scan->stacks[i] = stack_create(&server->pool, area, &demand->shapes[i], i > 0, error));
    for (int i = 0; !ok && i < STACK_COUNT; i++)
        if (demand->shapes[i].frames > 0) {
            stack_release(&server->pool, scan->stacks[i]);
            scan->stacks[i] = NULL;
        }
    return ok;
}

/* Where a new scan goes, in the order in which that is tried. */
static const struct attempt {
    enum area area;
    enum cost most;
} attempts[] = {
    {AREA_MEMORY, COST_LOOKS}, {AREA_SPOOL, COST_LOOKS}, {AREA_MEMORY, COST_JOBS},  {AREA_SPOOL, COST_JOBS},
    {AREA_MEMORY, COST_LOSS},  {AREA_SPOOL, COST_LOSS},  {AREA_MEMORY, COST_FLATS}, {AREA_SPOOL, COST_FLATS},
};

/* Sets one error for each area that was tried. */
static bool place(struct server *server, struct scan *scan, const struct demand *demand, json_t *evicted,
                  struct error errors[2]) {
    /* A private scan, or the copy that a job on a ring needs, is nobody's acquisition. */
    const bool is_sent = scan->producer && !scan->is_private;
    const bool may_spool = is_sent && scan->kind == SCAN_HELD && server->pool.spool.size > 0;
    for (const struct attempt *attempt = attempts; attempt < attempts + COUNT_OF(attempts); attempt++) {
        struct error *error = &errors[attempt->area];
        if (attempt->area == AREA_SPOOL && !may_spool)
            continue;
        if (attempt->area == AREA_MEMORY && attempt->most == COST_LOSS &&
            demand_bytes(demand) <= server->pool.scans.size &&
            (memory_is_on_its_way(server) || spool_will_make_room(server)))
            return fail(error, STATUS_AGAIN, MEMORY_IS_ON_ITS_WAY);
        if (attempt->most >= COST_LOSS && !is_sent)
            break;
        if (eviction_make_room(server, demand, attempt->area, attempt->most, evicted, error) &&
            create_stacks(server, scan, demand, attempt->area, error))
            return true;
        if (error->status == STATUS_AGAIN)
            return fail(&errors[AREA_MEMORY], STATUS_AGAIN, MEMORY_IS_ON_ITS_WAY);
    }
    return false;
}

bool scan_memory_reserve(struct server *server, struct scan *scan, const struct open_scan_request *request,
                         json_t *evicted, struct error *error) {
    const struct scan_shape *shape = &scan->shape;
    const int64_t window_rows = request->window_rows;
    const struct range kept = request->kept_frames;
    struct demand demand = {{{shape->frames, shape->rows, shape->columns, shape->rows, shape->pixel_type,
                              scan->kind == SCAN_ROLLING, request->shape.motion.poses, kept.first,
                              kept.end > 0 ? shape->frames - kept.end : 0},
                             {scan->borrows[STACK_FLATS] ? 0 : shape->flats, shape->rows, shape->columns,
                              shape->rows, .pixel_type = PIXEL_FLOAT32},
                             {scan->borrows[STACK_DARKS] ? 0 : shape->darks, shape->rows, shape->columns,
                              shape->rows, .pixel_type = PIXEL_FLOAT32}},
                            scan->producer};
    struct stack_shape *projections = &demand.shapes[STACK_PROJECTIONS];
    const int64_t available = scan_memory_available(server),
                  flat_bytes = demand_bytes(&demand) - stack_bytes(projections);
    if (scan->kind == SCAN_STREAMED)
        projections->window_rows =
            window_rows > 0 ? min64(window_rows, shape->rows)
                            : choose_window(server, scan, request, *projections, available - flat_bytes);
    spool_expect(server, &demand);
    struct error errors[2] = {{0}};
    if (place(server, scan, &demand, evicted, errors))
        return true;
    *error = errors[AREA_MEMORY];
    const int64_t needed = demand_bytes(&demand);
    const bool tried_spool = errors[AREA_SPOOL].status == STATUS_NO_MEMORY;
    if (error->status != STATUS_AGAIN && needed > available)
        error_set(error, STATUS_NO_MEMORY,
                  "the scan needs %s (%" PRId64 " bytes), but %s (%" PRId64
                  " bytes) of the daemon's %s for scans is free%s%s",
                  bytes_text(needed).text, needed, bytes_text(available).text, available,
                  bytes_text(server->pool.scans.size).text,
                  !tried_spool && scan->kind == SCAN_HELD
                      ? ": send sinograms as a streamed scan, give the daemon a spool, or "
                  : tried_spool ? ""
                                : ": ",
                  tried_spool ? "" : "raise the daemon's memory");
    if (error->status == STATUS_NO_MEMORY && tried_spool)
        error_set(error, STATUS_NO_MEMORY, "%s, and %s", error->text, errors[AREA_SPOOL].text);
    return false;
}
