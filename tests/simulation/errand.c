/* Simulated clients. They call the daemon's request handlers, and are handed its events. */
#include <string.h>

#include "daemon/clients/request.h"
#include "tests/simulation/world.h"

#define RETRY_S 0.02
#define SHUFFLING_PRIME 7919
#define CHUNKS_PER_TICK 1000

/* Returns the reply's members, or NULL. Takes over `body`. */
static json_t *try_request(struct errand *errand, request_handler *serve, json_t *body, const void *pixels,
                           size_t bytes, struct error *error) {
    struct incoming incoming = {.frames = 2};
    zmq_msg_init(&incoming.header);
    zmq_msg_init_size(&incoming.pixels, bytes);
    if (bytes > 0)
        memcpy(zmq_msg_data(&incoming.pixels), pixels, bytes);
    struct request request = {.server = &the_world->server,
                              .incoming = &incoming,
                              .client = errand->client,
                              .link = errand->client->links,
                              .body = body,
                              .reply = json_object()};
    const bool ok = serve(&request, error);
    incoming_close(&incoming);
    json_decref(body);
    if (!ok)
        json_decref(request.reply);
    return ok ? request.reply : NULL;
}

static void ask(struct errand *errand, request_handler *serve, json_t *body, const void *pixels,
                size_t bytes) {
    struct error error;
    json_t *reply = try_request(errand, serve, body, pixels, bytes, &error);
    require_that(reply, error.text);
    json_decref(reply);
}

static json_t *settings_of(const struct errand *errand) {
    json_t *settings = json_pack("{si}", "size", 4);
    if (!errand->finds_center)
        json_object_update_new(settings, json_pack("{si ss}", "center", COLUMNS / 2, "checks", "none"));
    if (errand->poisoned)
        json_object_set_new(settings, "white", json_integer(POISON_WHITE));
    if (errand->iterates)
        json_object_update_new(settings, json_pack("{ss si}", "method", "sirt", "iterations", ITERATIONS));
    if (errand->has_neighbours)
        json_object_update_new(settings, json_pack("{si ss ss ss}", "delta_beta", 20, "energy", "25keV",
                                                   "distance", "10mm", "pixel_size", "1um"));
    return settings;
}

static void open_view(struct errand *errand) {
    struct error error;
    json_t *reply = try_request(errand, serve_open_view, json_object(), NULL, 0, &error);
    require_that(reply, error.text);
    errand->view = message_integer(reply, "view");
    ask(errand, serve_read_view, reply, NULL, 0);
}

static void begin(struct world *world, struct errand *errand) {
    struct error error;
    json_t *reply =
        try_request(errand, serve_open_scan,
                    json_pack("{si sI si ss si ss s[iiii] so}", "frames", FRAMES, "rows",
                              (json_int_t)errand->rows, "columns", COLUMNS, "pixel_type", "uint32", "flats",
                              1, "kind", errand->streamed ? "streamed" : "held", "angles_deg", 0, 45, 90, 135,
                              "settings", settings_of(errand)),
                    NULL, 0, &error);
    if (!reply) {
        require_that(error.status == STATUS_NO_MEMORY || error.status == STATUS_AGAIN, error.text);
        errand->start_at = world->server.now + RETRY_S;
        world->refusals++;
        return;
    }
    errand->scan = message_integer(reply, "scan");
    errand->end_row = message_integer(reply, "end_row");
    json_decref(reply);
    reply = try_request(errand, serve_open_job, json_pack("{sI}", "scan", (json_int_t)errand->scan), NULL, 0,
                        &error);
    require_that(reply, error.text);
    errand->job = message_integer(reply, "job");
    errand->slices = message_integer(reply, "slices");
    json_decref(reply);
    errand->state = UNDER_WAY;
    errand->next_chunk_at = errand->next_read_at = world->server.now;
    ask(errand, serve_read_job, json_pack("{sI}", "job", (json_int_t)errand->job), NULL, 0);
    if (errand->has_view)
        open_view(errand);
}

static void send_block(struct errand *errand, const char *stack, struct range frames, struct range rows) {
    static uint32_t pixels[MOST_ROWS * COLUMNS];
    size_t count = 0;
    for (int64_t line = 0; line < range_count(frames) * range_count(rows); line++)
        for (int k = 0; k < COLUMNS; k++)
            pixels[count++] = PIXEL_OF(errand->scan, rows.first + line % range_count(rows));
    ask(errand, serve_chunk,
        json_pack("{sI ss ss sI sI sI sI}", "scan", (json_int_t)errand->scan, "stack", stack, "pixel_type",
                  "uint32", "first_frame", (json_int_t)frames.first, "frames",
                  (json_int_t)range_count(frames), "first_row", (json_int_t)rows.first, "rows",
                  (json_int_t)range_count(rows)),
        pixels, count * sizeof *pixels);
}

/* False if there is nothing that it could send now. */
static bool send_next(struct errand *errand) {
    const int64_t chunks = errand->arrival == FRAME_BY_FRAME ? FRAMES : errand->rows,
                  next = errand->chunks_sent;
    const bool can_go_on = next < chunks && (errand->arrival != ROWS_IN_ORDER || next < errand->end_row);
    if (!errand->flats_sent && !(errand->late_flats && can_go_on)) {
        send_block(errand, "flats", (struct range){0, 1}, (struct range){0, errand->rows});
        errand->flats_sent = 1;
    } else if (can_go_on && errand->arrival == FRAME_BY_FRAME) {
        send_block(errand, "projections", (struct range){next, next + 1}, (struct range){0, errand->rows});
        errand->chunks_sent++;
    } else if (can_go_on) {
        const int64_t row = errand->arrival == ROWS_SHUFFLED ? next * SHUFFLING_PRIME % errand->rows : next;
        /* Without a limit on its rate, it sends all that it may in one chunk. */
        const int64_t end = errand->arrival == ROWS_IN_ORDER && errand->chunks_per_s == 0
                                ? min64(errand->end_row, row + 2048)
                                : row + 1;
        send_block(errand, "projections", (struct range){0, FRAMES}, (struct range){row, end});
        errand->chunks_sent += end - row;
    } else if (next == chunks && !errand->ended) {
        ask(errand, serve_end_scan, json_pack("{sI}", "scan", (json_int_t)errand->scan), NULL, 0);
        errand->ended = true;
    } else {
        return false;
    }
    return true;
}

static void finish(struct world *world, struct errand *errand, int state) {
    errand->state = state;
    errand->finished_at = world->server.now;
    ask(errand, serve_close_job, json_pack("{sI}", "job", (json_int_t)errand->job), NULL, 0);
    if (errand->has_view)
        ask(errand, serve_close_view, json_pack("{sI}", "view", (json_int_t)errand->view), NULL, 0);
    if (!errand->ended)
        ask(errand, serve_delete_scan, json_pack("{sI}", "scan", (json_int_t)errand->scan), NULL, 0);
}

static double interval_s(double rate) {
    return rate > 0 ? 1 / rate : 0;
}

void errand_advance(struct world *world, struct errand *errand) {
    const double now = world->server.now;
    if (errand->state == PLANNED && now >= errand->start_at)
        begin(world, errand);
    if (errand->state != UNDER_WAY)
        return;
    if (errand->failed) {
        finish(world, errand, FAILED);
        return;
    }
    for (int i = 0; i < CHUNKS_PER_TICK && errand->next_chunk_at <= now && send_next(errand); i++)
        errand->next_chunk_at = fmax(errand->next_chunk_at, now - TICK_S) + interval_s(errand->chunks_per_s);
    while (!errand->is_stuck && errand->released < errand->arrived && errand->next_read_at <= now) {
        const int64_t slice = errand->order[errand->released++];
        require_that(*errand->slots[slice] == SIGNATURE_OF(errand->job, slice),
                     "a slot was overwritten before its ack");
        ask(errand, serve_ack,
            json_pack("{sI sI}", "job", (json_int_t)errand->job, "slice", (json_int_t)slice), NULL, 0);
        errand->next_read_at = fmax(errand->next_read_at, now - TICK_S) + interval_s(errand->reads_per_s);
    }
    if (errand->done && errand->released == errand->slices)
        finish(world, errand, FINISHED);
    else if (errand->cancel_after > 0 && errand->released >= errand->cancel_after)
        finish(world, errand, CANCELLED);
}

static void take_event(struct errand *errand, const json_t *event, const void *pixels) {
    if (message_is(event, "window") && message_integer(event, "scan") == errand->scan)
        errand->end_row = message_integer(event, "end_row");
    if (message_integer(event, "job") != errand->job)
        return;
    errand->done |= message_is(event, "job_done");
    errand->failed |= message_is(event, "job_failed");
    if (message_is(event, "slice")) {
        const int64_t slice = message_integer(event, "slice");
        require_that(!errand->slots[slice], "a slice came twice");
        errand->slots[slice] = pixels;
        errand->order[errand->arrived++] = (int32_t)slice;
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __wrap_link_post_pixels(struct link *link, json_t *header, const void *pixels, int64_t bytes,
                             atomic_int *borrowers) {
    (void)link, (void)bytes, (void)borrowers;
    for (int i = 0; i < the_world->errand_count; i++)
        if (the_world->errands[i].state == UNDER_WAY)
            take_event(&the_world->errands[i], header, pixels);
    json_decref(header);
}

void __wrap_link_post(struct link *link, json_t *header) {
    __wrap_link_post_pixels(link, header, NULL, 0, NULL);
}
// NOLINTEND(bugprone-reserved-identifier)
