#include "daemon/scan_memory.h"

#include <inttypes.h>
#include <stdlib.h>

/* Rows arrive, are computed and are read at the same time. */
#define SLABS_IN_WINDOW 5

void scan_free(struct server *server, struct scan *scan) {
    for (int i = 0; i < STACK_COUNT; i++)
        stack_release(&server->pool, scan->stacks[i]);
    json_decref(scan->metadata);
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

static bool evict_oldest(struct server *server, json_t *evicted) {
    struct scan **at = &server->scans;
    while (*at && !may_give_way(*at))
        at = &(*at)->next;
    struct scan *scan = *at;
    if (!scan)
        return false;
    log_line(LOG_INFO, "scan %" PRId64 " '%s' gives way to a new one", scan->id, scan->name);
    json_array_append_new(evicted, json_integer(scan->id));
    server->scans_evicted++;
    *at = scan->next;
    scan_free(server, scan);
    return true;
}

static bool make_place_in_list(struct server *server, json_t *evicted, struct error *error) {
    int64_t count = 0;
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        count++;
    return count < server->config.max_scans || evict_oldest(server, evicted) ||
           fail(error, STATUS_LIMIT, "the daemon already has max_scans, %" PRId64 " scans, open or in use",
                count);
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
        least = recipe_rows_per_slice(&recipe) + 1;
        wanted = max64(wanted, least + range_count(recipe_rows_for(&recipe, first_slices)));
    }
    shape.window_rows = min64(wanted, shape.rows);
    while (shape.window_rows > least && stack_bytes(&shape) > room_bytes / 4 * 3)
        shape.window_rows--;
    return shape.window_rows;
}

bool scan_memory_reserve(struct server *server, struct scan *scan, int64_t window_rows, json_t *evicted,
                         struct error *error) {
    const struct scan_shape *shape = &scan->shape;
    struct stack_shape shapes[STACK_COUNT] = {
        {shape->frames, shape->rows, shape->columns, shape->rows, shape->pixel_type},
        {scan->borrows_flats ? 0 : shape->flats, shape->rows, shape->columns, shape->rows, PIXEL_FLOAT32},
        {scan->borrows_flats ? 0 : shape->darks, shape->rows, shape->columns, shape->rows, PIXEL_FLOAT32},
    };
    const int64_t available = scan_memory_available(server);
    int64_t needed = 0;
    for (int i = STACK_FLATS; i <= STACK_DARKS; i++)
        needed += shapes[i].frames > 0 ? stack_bytes(&shapes[i]) : 0;
    if (scan->kind == SCAN_STREAMED)
        shapes[0].window_rows = window_rows > 0 ? min64(window_rows, shape->rows)
                                                : choose_window(server, scan, shapes[0], available - needed);
    needed += stack_bytes(&shapes[0]);
    if (needed > available)
        return fail(error, STATUS_NO_MEMORY,
                    "the scan needs %s (%" PRId64 " bytes), but %s (%" PRId64
                    " bytes) of the daemon's %s for "
                    "scans is free: %sraise the daemon's memory",
                    bytes_text(needed).text, needed, bytes_text(available).text, available,
                    bytes_text(server->pool.scans.size).text,
                    scan->kind == SCAN_HELD ? "send sinograms as a streamed scan, or " : "");
    if (!make_place_in_list(server, evicted, error))
        return false;
    for (int i = 0; i < STACK_COUNT; i++)
        while (shapes[i].frames > 0 && !(scan->stacks[i] = stack_create(&server->pool, &shapes[i], i > 0)))
            if (!evict_oldest(server, evicted))
                return fail(error, STATUS_NO_MEMORY,
                            "the scan's %s need %s in one piece, but the largest free piece is %s: "
                            "try again when other scans have finished",
                            stack_names[i], bytes_text(stack_bytes(&shapes[i])).text,
                            bytes_text(extents_largest(&server->pool.scans)).text);
    return true;
}
