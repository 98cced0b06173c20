#include "daemon/scans/ingest.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/jobs/job.h"

struct arrival {
    struct copy copy; /* first, so that a finished copy is its arrival */
    struct scan *scan;
    struct client *client;
    struct link *link;
    struct ring *ring; /* holds the pixels, or else `frame` does */
    zmq_msg_t frame;
    json_t *id;
    int64_t credit_bytes;
};

static bool check_place(const struct scan *scan, const struct chunk_request *chunk, struct error *error) {
    const bool has_angles = chunk->angles_rad || chunk->angles_deg;
    if (!scan_check_open(scan, error) || !chunk_check(chunk, &scan->shape, scan->kind, error) ||
        !angles_check(chunk->angles_rad, chunk->angles_deg, chunk->frames, error))
        return false;
    if (chunk->stack != STACK_PROJECTIONS)
        return !scan->borrows[chunk->stack] || fail(error, STATUS_STATE, "scan %" PRId64 " borrows its %s",
                                                    scan->id, stack_names[chunk->stack]);
    if (scan->content == CONTENT_VOLUME && has_angles)
        return fail(error, STATUS_INVALID, "a volume's chunks have no angles: its jobs do");
    if (scan->content == CONTENT_PROJECTIONS && !scan->has_angles && !has_angles)
        return fail(error, STATUS_INVALID,
                    "the scan has no angles, so the chunk needs angles_rad or angles_deg");
    const struct range kept = stack_kept_frames(scan->stacks[STACK_PROJECTIONS]);
    if (scan->kind == SCAN_STREAMED &&
        !range_holds(kept, (struct range){chunk->first_frame, chunk->first_frame + chunk->frames}))
        return fail(error, STATUS_INVALID, "the chunk goes beyond kept_frames, %" PRId64 ":%" PRId64,
                    kept.first, kept.end);
    const struct range window = stack_window(scan->stacks[STACK_PROJECTIONS]);
    return chunk->first_row + chunk->rows <= window.end ||
           fail(error, STATUS_LIMIT,
                "first_row %" PRId64 " and rows %" PRId64 " go beyond the window, rows %" PRId64 ":%" PRId64
                ", which moves as slices are acknowledged",
                chunk->first_row, chunk->rows, window.first, window.end);
}

/* Finds the pixels, in the message or in a ring. */
static bool check_pixels(struct request *request, const struct chunk_request *chunk, int64_t bytes,
                         struct ring **ring, struct error *error) {
    const struct client *client = request->client;
    if (bytes > MAX_CHUNK_BYTES)
        return fail(error, STATUS_LIMIT,
                    "frames and rows make a chunk of %" PRId64 " bytes, but the limit is %" PRId64, bytes,
                    MAX_CHUNK_BYTES);
    if (client->chunks >= CREDIT_CHUNKS || (chunk->ring < 0 && client->chunk_bytes + bytes > CREDIT_BYTES))
        return fail(error, STATUS_LIMIT,
                    "the chunk was not stored: at most %d chunks and %" PRId64
                    " bytes may await their replies",
                    CREDIT_CHUNKS, CREDIT_BYTES);
    const int64_t sent = (int64_t)zmq_msg_size(&request->incoming->pixels);
    if (chunk->ring < 0)
        return sent == bytes || fail(error, STATUS_INVALID,
                                     "the pixels' frame has %" PRId64
                                     " bytes, but frames, rows and pixel_type call for %" PRId64,
                                     sent, bytes);
    if (sent > 0)
        return fail(error, STATUS_INVALID, "a chunk that names a ring must have no frame of pixels");
    *ring = ring_find(request->server, client, chunk->ring, RING_INPUT, error);
    return *ring && (chunk->offset + bytes <= (*ring)->segment.bytes ||
                     fail(error, STATUS_INVALID,
                          "offset %" PRId64 " puts the chunk beyond the ring's %" PRId64 " bytes",
                          chunk->offset, (*ring)->segment.bytes));
}

static void take_angles(struct stack *stack, const struct chunk_request *chunk) {
    for (int64_t i = 0; (chunk->angles_rad || chunk->angles_deg) && i < chunk->frames; i++) {
        double *angle_rad = &stack->angles_rad[(chunk->first_frame + i) % stack->shape.frames];
        if (stack_has_place(stack, chunk->first_frame + i) && isnan(*angle_rad))
            *angle_rad = angle_rad_at(chunk->angles_rad, chunk->angles_deg, i);
    }
}

/* Only a rolling scan that is smaller than the chunks in flight ever waits here, and then for a moment. */
static void roll_on(struct server *server, const struct copy *copy) {
    while (copy->stack->shape.is_rolling && !stack_roll(copy->stack, copy->block.frames)) {
        poll(&(struct pollfd){server->copier.finished_fd, POLLIN, 0}, 1, -1);
        ingest_finish_copies(server);
    }
}

static void finish(struct server *server, struct copy *copy);

bool serve_chunk(struct request *request, struct error *error) {
    struct chunk_request chunk;
    struct ring *ring = NULL;
    if (!request_parse(request, chunk_fields, &chunk, error))
        return false;
    struct scan *scan = scan_find(request->server, chunk.scan, error);
    if (!scan || !check_place(scan, &chunk, error) ||
        !check_pixels(request, &chunk, chunk_bytes(&chunk, &scan->shape), &ring, error))
        return false;

    struct arrival *arrival = allocate(sizeof *arrival);
    *arrival = (struct arrival){
        .copy = {.stack = scan->stacks[chunk.stack],
                 .block = {.frames = {chunk.first_frame, chunk.first_frame + chunk.frames},
                           .rows = {chunk.first_row, chunk.first_row + chunk.rows}},
                 .pixel_type = chunk.pixel_type,
                 .order = chunk.order,
                 .finish = finish},
        .scan = scan,
        .client = request->client,
        .link = request->link,
        .ring = ring,
        .id = json_incref(request->id),
        .credit_bytes = ring ? 0 : chunk_bytes(&chunk, &scan->shape),
    };
    zmq_msg_init(&arrival->frame);
    zmq_msg_move(&arrival->frame, &request->incoming->pixels);
    arrival->copy.pixels = ring ? ring->segment.base + chunk.offset : zmq_msg_data(&arrival->frame);
    if (ring)
        ring->users++;
    request->client->chunks++;
    request->client->chunk_bytes += arrival->credit_bytes;
    scan->copies++;
    scan->fed_at = request->server->now;

    roll_on(request->server, &arrival->copy);
    take_angles(arrival->copy.stack, &chunk);
    stack_claim(arrival->copy.stack, &arrival->copy.block);
    struct server *server = request->server;
    copier_submit(arrival->copy.stack->is_spooled ? &server->spool.copier : &server->copier, &arrival->copy);
    request->deferred = true;
    return true;
}

static void finish(struct server *server, struct copy *copy) {
    struct arrival *arrival = (struct arrival *)copy;
    struct block *block = &arrival->copy.block;
    const struct stack *stack = arrival->copy.stack;
    stack_commit(arrival->copy.stack, block);
    scans_notice_rows(server, stack, block->rows);
    const int64_t repeated = range_count(block->frames) * range_count(block->rows) - block->fresh_lines;
    request_answer(arrival->link, arrival->id, json_pack("{sI}", "lines_repeated", (json_int_t)repeated));

    if (arrival->ring)
        arrival->ring->users--;
    arrival->client->chunks--;
    arrival->client->chunk_bytes -= arrival->credit_bytes;
    arrival->scan->copies--;
    zmq_msg_close(&arrival->frame);
    json_decref(arrival->id);
    free(arrival);
}

static void finish_copies_of(struct server *server, struct copier *copier) {
    for (struct copy *copy = copier_collect(copier), *next; copy; copy = next) {
        next = copy->next;
        copy->finish(server, copy);
    }
}

void ingest_finish_copies(struct server *server) {
    finish_copies_of(server, &server->copier);
    if (server->pool.spool.size > 0)
        finish_copies_of(server, &server->spool.copier);
}
