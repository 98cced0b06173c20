#include "client/lib/parcel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/bulk_copy.h"
#include "proto/pixels.h"

/* ZeroMQ is quickest with frames of about this size; shared memory only wants few messages. */
#define SOCKET_PARCEL_BYTES MIB
#define SHARED_PARCEL_BYTES (4 * MIB)
/* Keeps a parcel's angles well inside a header. */
#define MOST_PARCEL_FRAMES 65536

struct parcel {
    struct parcel *next;
    tomod_scan *scan; /* NULL once that handle is closed */
    json_t *header;
    int64_t id, offset, bytes, epoch_number;
    struct link *link; /* NULL while it is only reserved */
};

static void remove_parcel(tomod_client *client, struct parcel **at) {
    struct parcel *parcel = *at;
    *at = parcel->next;
    if (parcel->link)
        parcel->link->parcel_bytes -= parcel->bytes;
    if (parcel->link && parcel->scan)
        parcel->scan->parcels_sent--;
    extents_give(&client->input_space, parcel->offset, parcel->bytes);
    client->parcel_count--;
    json_decref(parcel->header);
    free(parcel);
    client_notify(client);
}

void parcels_take_answer(tomod_client *client, const json_t *answer) {
    const int64_t id = message_integer(answer, "id");
    struct parcel **at = &client->parcels;
    while (id && *at && (*at)->id != id)
        at = &(*at)->next;
    if (!id || !*at)
        return;
    tomod_scan *scan = (*at)->scan;
    if (scan && scan->failure.status == STATUS_OK && message_is(answer, "error"))
        message_to_error(answer, &scan->failure);
    remove_parcel(client, at);
}

static void post(const tomod_client *client, const struct parcel *parcel) {
    const bool shared = ring_is_shared(client, &client->input);
    json_object_del(parcel->header, "ring");
    if (shared) {
        json_object_set_new(parcel->header, "ring", json_integer(client->input.id));
        json_object_set_new(parcel->header, "offset", json_integer(parcel->offset));
    }
    link_post(parcel->link, parcel->header, shared ? NULL : client->input.segment.base + parcel->offset,
              parcel->bytes);
}

void parcels_drop_lost(tomod_client *client) {
    for (struct parcel **at = &client->parcels; *at;)
        if ((*at)->link && (*at)->epoch_number != client->epoch_number)
            remove_parcel(client, at);
        else
            at = &(*at)->next;
}

void parcels_resend(tomod_client *client, struct link *link) {
    for (const struct parcel *parcel = client->parcels; parcel; parcel = parcel->next)
        if (parcel->link == link)
            post(client, parcel);
}

void parcels_forget_scan(tomod_scan *scan) {
    for (struct parcel **at = &scan->client->parcels; *at;)
        if ((*at)->scan == scan && !(*at)->link) {
            remove_parcel(scan->client, at);
        } else {
            (*at)->scan = (*at)->scan == scan ? NULL : (*at)->scan;
            at = &(*at)->next;
        }
}

void parcels_free(tomod_client *client) {
    while (client->parcels)
        remove_parcel(client, &client->parcels);
    extents_destroy(&client->input_space);
}

static bool check_chunk(const tomod_scan *scan, const tomod_chunk *chunk, struct error *error) {
    if (chunk->size < sizeof *chunk)
        return fail(error, STATUS_INVALID, "the chunk needs TOMOD_CHUNK_INIT");
    if ((unsigned)chunk->stack >= STACK_COUNT || (unsigned)chunk->order > ORDER_SINOGRAM)
        return fail(error, STATUS_INVALID, "the chunk's stack or order is none of the listed ones");
    const tomod_scan_shape *shape = &scan->shape;
    return chunk_check(&(struct chunk_request){.stack = (int)chunk->stack,
                                               .pixel_type = (int)chunk->type,
                                               .first_frame = chunk->first_frame,
                                               .frames = chunk->frames,
                                               .first_row = chunk->first_row,
                                               .rows = chunk->rows},
                       &(struct scan_shape){shape->frames, shape->rows, shape->columns, shape->flats,
                                            shape->darks, (int)shape->type, .no_data = 0},
                       scan->is_rolling ? SCAN_ROLLING : SCAN_HELD, error);
}

static int64_t line_bytes(const tomod_scan *scan, const tomod_chunk *chunk) {
    return scan->shape.columns * pixel_bytes((int)chunk->type);
}

static json_t *make_header(const tomod_scan *scan, const tomod_chunk *chunk, struct error *error) {
    json_t *header = json_pack("{ss sI ss ss ss sI sI sI sI}", "type", "chunk", "scan", (json_int_t)scan->id,
                               "stack", stack_names[chunk->stack], "order", order_names[chunk->order],
                               "pixel_type", pixel_type_names[chunk->type], "first_frame",
                               (json_int_t)chunk->first_frame, "frames", (json_int_t)chunk->frames,
                               "first_row", (json_int_t)chunk->first_row, "rows", (json_int_t)chunk->rows);
    if (!header)
        error_set(error, STATUS_NO_MEMORY, "out of memory");
    if (chunk->angles_rad && !add_numbers(header, "angles_rad", chunk->angles_rad, chunk->frames, error)) {
        json_decref(header);
        return NULL;
    }
    return header;
}

static bool wait_for_room(tomod_scan *scan, const tomod_chunk *chunk, struct parcel *parcel,
                          struct deadline deadline, struct error *error) {
    tomod_client *client = scan->client;
    while (scan_is_sound(scan, error)) {
        const bool in_window =
            chunk->stack != TOMOD_PROJECTIONS || chunk->first_row + chunk->rows <= scan->end_row;
        if (in_window && client->parcel_count < CREDIT_CHUNKS / 2 &&
            (parcel->offset = extents_take(&client->input_space, parcel->bytes)) >= 0)
            return true;
        if (!client_wait(
                client, deadline,
                in_window ? "room in the input ring: the daemon has yet to store earlier chunks"
                          : "room in the streamed scan: its window is full, and moves only as a job's slices "
                            "are read and released, so read while sending",
                error))
            break;
    }
    return false;
}

static bool reserve(tomod_scan *scan, const tomod_chunk *chunk, void **out, struct deadline deadline,
                    struct error *error) {
    tomod_client *client = scan->client;
    const int64_t bytes = chunk->frames * chunk->rows * line_bytes(scan, chunk);
    if (bytes > client->input_space.size)
        return fail(error, STATUS_LIMIT, "the chunk has %" PRId64 " bytes, but input_ring_bytes is %" PRId64,
                    bytes, client->input_space.size);
    if (chunk->stack == TOMOD_PROJECTIONS && chunk->rows > scan->window_rows)
        return fail(error, STATUS_LIMIT,
                    "the chunk has %" PRId64 " rows, but the streamed scan's window has %" PRId64,
                    chunk->rows, scan->window_rows);
    struct parcel *parcel = malloc(sizeof *parcel);
    if (!parcel)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    *parcel = (struct parcel){.scan = scan, .header = make_header(scan, chunk, error), .bytes = bytes};
    pthread_mutex_lock(&client->mutex);
    const bool ok = parcel->header && wait_for_room(scan, chunk, parcel, deadline, error);
    if (ok) {
        parcel->next = client->parcels;
        client->parcels = parcel;
        client->parcel_count++;
        *out = client->input.segment.base + parcel->offset;
    }
    pthread_mutex_unlock(&client->mutex);
    if (!ok) {
        json_decref(parcel->header);
        free(parcel);
    }
    return ok;
}

tomod_status tomod_scan_reserve(tomod_scan *scan, const tomod_chunk *chunk, void **out_pixels, int timeout_ms,
                                tomod_error *out_error) {
    struct error error;
    *out_pixels = NULL;
    const bool ok = check_chunk(scan, chunk, &error) && ring_prepare_input(scan->client, &error) &&
                    reserve(scan, chunk, out_pixels, deadline_in(scan->client, timeout_ms), &error);
    return conclude(ok, &error, out_error);
}

/* Points at NULL if the pixels are not a reservation of this scan's. */
static struct parcel **find_reserved(tomod_scan *scan, const void *pixels) {
    struct parcel **at = &scan->client->parcels;
    while (*at &&
           ((*at)->link || (*at)->scan != scan || scan->client->input.segment.base + (*at)->offset != pixels))
        at = &(*at)->next;
    return at;
}

static struct link *least_busy_link(tomod_client *client) {
    struct link *best = &client->links[client->link_count > 1 && !client->input.id];
    for (struct link *link = best; best != client->links && link < client->links + client->link_count; link++)
        if (link->parcel_bytes < best->parcel_bytes)
            best = link;
    return best;
}

tomod_status tomod_scan_commit(tomod_scan *scan, void *pixels, tomod_error *out_error) {
    tomod_client *client = scan->client;
    struct error error;
    pthread_mutex_lock(&client->mutex);
    struct parcel **at = find_reserved(scan, pixels), *parcel = *at;
    const bool ok =
        parcel ? scan_is_sound(scan, &error)
               : fail(&error, STATUS_INVALID, "the pixels did not come from tomod_scan_reserve on this scan");
    if (ok) {
        parcel->id = ++client->last_id;
        json_object_set_new(parcel->header, "id", json_integer(parcel->id));
        parcel->epoch_number = scan->epoch_number;
        parcel->link = least_busy_link(client);
        parcel->link->parcel_bytes += parcel->bytes;
        scan->parcels_sent++;
        post(client, parcel);
    } else if (parcel) {
        remove_parcel(client, at);
    }
    pthread_mutex_unlock(&client->mutex);
    return conclude(ok, &error, out_error);
}

void tomod_scan_discard(tomod_scan *scan, void *pixels) {
    pthread_mutex_lock(&scan->client->mutex);
    struct parcel **at = find_reserved(scan, pixels);
    if (*at)
        remove_parcel(scan->client, at);
    pthread_mutex_unlock(&scan->client->mutex);
}

/* Copies a part of the whole chunk's pixels. One that would not stay in the cache goes past it. */
static void copy_part(char *to, const tomod_chunk *part, const char *from, const tomod_chunk *whole,
                      int64_t stride_bytes, int64_t bytes) {
    const bool by_rows = whole->order == TOMOD_SINOGRAM_ORDER;
    const int64_t frame = part->first_frame - whole->first_frame, row = part->first_row - whole->first_row;
    const int64_t outer = by_rows ? part->rows : part->frames, inner = by_rows ? part->frames : part->rows;
    for (int64_t i = 0; i < outer; i++, to += inner * bytes) {
        const char *lines = from + stride_bytes * (by_rows ? (row + i) * whole->frames + frame
                                                           : (frame + i) * whole->rows + row);
        const int64_t runs = stride_bytes == bytes ? 1 : inner, run_bytes = inner / runs * bytes;
        for (int64_t k = 0; k < runs; k++)
            if (outer * inner * bytes > SOCKET_PARCEL_BYTES)
                bulk_copy(to + k * bytes, lines + k * stride_bytes, run_bytes);
            else
                memcpy(to + k * bytes, lines + k * stride_bytes, (size_t)run_bytes);
    }
    bulk_copy_finish();
}

/* The frames and rows of the parts that a chunk is cut into. */
static tomod_chunk part_shape(const tomod_scan *scan, const tomod_chunk *chunk) {
    tomod_client *client = scan->client;
    pthread_mutex_lock(&client->mutex);
    const int64_t bytes =
        min64(client->input.id ? SHARED_PARCEL_BYTES : SOCKET_PARCEL_BYTES, client->input_space.size / 4);
    pthread_mutex_unlock(&client->mutex);
    const int64_t lines = clamp64(bytes / line_bytes(scan, chunk), 1, MOST_PARCEL_FRAMES);
    /* A streamed scan's window moves best in small steps. */
    const int64_t most_rows =
        scan->window_rows < scan->shape.rows ? max64(1, scan->window_rows / 4) : chunk->rows;
    tomod_chunk part = *chunk;
    if (chunk->order == TOMOD_SINOGRAM_ORDER)
        part.frames = min64(chunk->frames, lines);
    part.rows = min64(min64(chunk->rows, most_rows),
                      chunk->order == TOMOD_SINOGRAM_ORDER ? lines / part.frames : lines);
    part.frames = min64(chunk->frames, lines / part.rows);
    return part;
}

/* A part stops at the window's end: the window may not move until the rows before that have come. */
static int64_t rows_to_send(tomod_scan *scan, const tomod_chunk *chunk, int64_t row, int64_t most) {
    pthread_mutex_lock(&scan->client->mutex);
    const int64_t in_window =
        chunk->stack == TOMOD_PROJECTIONS ? scan->end_row - chunk->first_row - row : most;
    pthread_mutex_unlock(&scan->client->mutex);
    return clamp64(in_window, 1, min64(most, chunk->rows - row));
}

tomod_status tomod_scan_send(tomod_scan *scan, const tomod_chunk *chunk, const void *pixels,
                             size_t stride_bytes, int timeout_ms, tomod_error *out_error) {
    struct error error;
    if (!check_chunk(scan, chunk, &error) || !ring_prepare_input(scan->client, &error))
        return conclude(false, &error, out_error);
    const int64_t bytes = line_bytes(scan, chunk), stride = stride_bytes ? (int64_t)stride_bytes : bytes;
    if (!pixels || stride < bytes) {
        error_set(&error, STATUS_INVALID, "pixels must not be NULL, nor stride_bytes under a line's %" PRId64,
                  bytes);
        return conclude(false, &error, out_error);
    }
    const struct deadline deadline = deadline_in(scan->client, timeout_ms);
    const tomod_chunk shape = timeout_ms == 0 ? *chunk : part_shape(scan, chunk);
    tomod_status status = TOMOD_OK;
    for (int64_t row = 0, rows; status == TOMOD_OK && row < chunk->rows; row += rows) {
        rows = timeout_ms == 0 ? chunk->rows : rows_to_send(scan, chunk, row, shape.rows);
        for (int64_t frame = 0; status == TOMOD_OK && frame < chunk->frames; frame += shape.frames) {
            tomod_chunk part = *chunk;
            part.first_row += row;
            part.rows = rows;
            part.first_frame += frame;
            part.frames = min64(shape.frames, chunk->frames - frame);
            part.angles_rad = chunk->angles_rad ? chunk->angles_rad + frame : NULL;
            void *space;
            if (!reserve(scan, &part, &space, deadline, &error))
                return conclude(false, &error, out_error);
            copy_part(space, &part, pixels, chunk, stride, bytes);
            status = tomod_scan_commit(scan, space, out_error);
        }
    }
    return status;
}

tomod_status tomod_scan_flush(tomod_scan *scan, int timeout_ms, tomod_error *out_error) {
    tomod_client *client = scan->client;
    const struct deadline deadline = deadline_in(client, timeout_ms);
    struct error error;
    bool ok = true;
    pthread_mutex_lock(&client->mutex);
    while (ok && scan->parcels_sent > 0)
        ok = client_wait(client, deadline, "the daemon to store the chunks that were sent", &error);
    ok = ok && scan_is_sound(scan, &error);
    pthread_mutex_unlock(&client->mutex);
    return conclude(ok, &error, out_error);
}
