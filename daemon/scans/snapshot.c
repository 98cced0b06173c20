#include "daemon/scans/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proto/warnings.h"

/* Small enough that chunks, which use the same threads, never wait long. */
#define PIECE_BYTES (8 * MIB)
#define PIECES_AT_ONCE 4

struct snapshot {
    struct scan *rolling, *scan;
    struct range frames; /* absolute */
    int64_t next_frame;
    int pieces;
};

struct transfer {
    struct copy copy; /* first, so that a finished copy is its transfer */
    struct snapshot *snapshot;
};

static void finish_piece(struct server *server, struct copy *copy);

/* Copies runs of whole frames, oldest first, since those are the first that the rolling scan overtakes. */
static void copy_next_piece(struct server *server, struct snapshot *snapshot) {
    const struct stack *from = snapshot->rolling->stacks[STACK_PROJECTIONS];
    const int64_t places = from->shape.frames, rows = from->shape.rows;
    const int64_t most = max64(1, PIECE_BYTES / (rows * from->place.line_bytes));
    while (snapshot->next_frame < snapshot->frames.end && !stack_has_whole(from, snapshot->next_frame))
        snapshot->next_frame++;
    const int64_t first = snapshot->next_frame;
    int64_t end = first;
    while (end < snapshot->frames.end && end - first < most && stack_has_whole(from, end) &&
           (end == first || end % places))
        end++;
    if (end == first || snapshot->scan->state != SCAN_OPEN)
        return;
    snapshot->next_frame = end;

    struct stack *to = snapshot->scan->stacks[STACK_PROJECTIONS];
    const int64_t at = first - snapshot->frames.first;
    struct transfer *transfer = allocate(sizeof *transfer);
    *transfer = (struct transfer){{.stack = to,
                                   .block = {.frames = {at, at + end - first}, .rows = {0, rows}},
                                   .pixels = from->pixels + first % places * from->place.line_bytes,
                                   .row_bytes = places * from->place.line_bytes,
                                   .pixel_type = from->shape.pixel_type,
                                   .order = ORDER_SINOGRAM,
                                   .finish = finish_piece},
                                  snapshot};
    for (int64_t i = 0; i < end - first; i++)
        to->angles_rad[at + i] = from->angles_rad[(first + i) % places];
    stack_claim(to, &transfer->copy.block);
    snapshot->pieces++;
    copier_submit(&server->copier, &transfer->copy);
}

static void end_if_done(struct snapshot *snapshot) {
    if (snapshot->pieces > 0)
        return;
    snapshot->rolling->holds--;
    snapshot->scan->copies--;
    scan_end(snapshot->scan);
    free(snapshot);
}

static void finish_piece(struct server *server, struct copy *copy) {
    struct snapshot *snapshot = ((struct transfer *)copy)->snapshot;
    struct block *block = &copy->block;
    for (int64_t frame = block->frames.first; frame < block->frames.end; frame++)
        if (!stack_has_whole(snapshot->rolling->stacks[STACK_PROJECTIONS], snapshot->frames.first + frame))
            block_drop_frame(block, frame);
    stack_commit(copy->stack, block);
    free(copy);
    snapshot->pieces--;
    if (server->copier.thread_count > 0)
        copy_next_piece(server, snapshot);
    end_if_done(snapshot);
}

static bool choose_frames(const struct stack *rolling, json_t *settings, struct range *frames,
                          struct error *error) {
    static const struct field field = {"frames", FIELD_RANGE, 0, "all", .max = MAX_ID};
    const struct range kept = stack_rolling_frames(rolling);
    json_t *given = json_object_get(settings, "frames");
    *frames = (struct range){0, -1};
    if (given && !field_set(&field, frames, given, error))
        return false;
    json_object_del(settings, "frames");
    if (frames->end < 0)
        *frames = (struct range){max64(frames->first, kept.first), kept.end};
    return (range_count(*frames) > 0 && range_holds(kept, *frames)) ||
           fail(error, STATUS_STATE,
                "frames is %" PRId64 ":%" PRId64 ", but the ring has frames %" PRId64 ":%" PRId64,
                frames->first, frames->end, kept.first, kept.end);
}

/* The job counts its frames from 0, so its report says here which they were. Takes over `metadata`. */
static json_t *with_origin(json_t *metadata, int64_t rolling, struct range frames) {
    json_t *own = json_copy(metadata);
    json_decref(metadata);
    json_object_set_new(own, "ring",
                        json_pack("{sI sI sI}", "scan", (json_int_t)rolling, "first_frame",
                                  (json_int_t)frames.first, "end_frame", (json_int_t)frames.end));
    return own;
}

struct scan *snapshot_begin(struct server *server, struct scan *rolling, json_t *settings,
                            struct error *error) {
    struct range frames;
    struct settings checked = rolling->settings; /* now, since other scans may give way to the copy */
    if ((rolling->state == SCAN_ABORTED && !scan_check_open(rolling, error)) ||
        !choose_frames(rolling->stacks[STACK_PROJECTIONS], settings, &frames, error) ||
        !fields_update(settings_table, &checked, settings, "setting", error))
        return NULL;
    struct open_scan_request request = {.shape = rolling->shape,
                                        .kind = SCAN_HELD,
                                        .flats_from = rolling->id,
                                        .idle_s = INFINITY,
                                        .metadata = rolling->metadata};
    request.shape.frames = range_count(frames);
    request.shape.flats = request.shape.darks = 0;
    snprintf(request.name, sizeof request.name, "%s", rolling->name);
    rolling->holds++;
    struct scan *scan = scan_create(server, &request, NULL, NULL, error);
    if (!scan) {
        rolling->holds--;
        return NULL;
    }
    scan->is_copy = true;
    scan->metadata = with_origin(scan->metadata, rolling->id, frames);
    warnings_copy(scan->warnings, rolling->warnings, NULL);
    scan->settings = rolling->settings;
    scan->copies++;

    struct snapshot *snapshot = allocate(sizeof *snapshot);
    *snapshot =
        (struct snapshot){.rolling = rolling, .scan = scan, .frames = frames, .next_frame = frames.first};
    for (int i = 0; i < PIECES_AT_ONCE; i++)
        copy_next_piece(server, snapshot);
    end_if_done(snapshot);
    return scan;
}
