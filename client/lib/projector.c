#include "client/lib/projector.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/gpu_memory.h"
#include "client/lib/scan.h"
#include "proto/plan/poses.h"

#define PIECE_BYTES (8 * MIB) /* of an array that goes by socket */
#define LARGEST_CALL_BYTES 0x1p48
#define IS_LOST "the projector went with its session: open it again"

struct tomod_projector {
    struct tomod_projector *next;
    tomod_client *client;
    int64_t id, session_number;
    double bytes[2]; /* of a volume, and of its projections */

    /* Of the call at hand. */
    bool is_called, is_on_gpu;
    json_t *request, *answer;
    struct ring *ring; /* that has its input, and then its result; NULL if they are elsewhere */
    int64_t input_bytes, output_bytes;
};

bool projectors_take_answer(tomod_client *client, json_t *answer) {
    for (tomod_projector *projector = client->projectors; projector; projector = projector->next)
        if (projector->request && !projector->answer &&
            message_integer(projector->request, "id") == message_integer(answer, "id")) {
            projector->answer = json_incref(answer);
            return true;
        }
    return false;
}

void projectors_resume(tomod_client *client) {
    for (const tomod_projector *projector = client->projectors; projector; projector = projector->next)
        if (projector->request && !projector->answer && projector->session_number == client->session_number)
            link_post(&client->links[0], projector->request, NULL, 0);
}

static void enlist(void *context, const json_t *reply) {
    tomod_projector *projector = context;
    projector->id = message_integer(reply, "projector");
    projector->session_number = projector->client->session_number;
    projector->next = projector->client->projectors;
    projector->client->projectors = projector;
}

static bool open_projector(tomod_projector *projector, const tomod_projector_shape *shape,
                           const tomod_options *settings, struct error *error) {
    if (shape->size < sizeof *shape || !shape->angles_rad == !shape->poses)
        return fail(error, STATUS_INVALID,
                    "the shape needs TOMOD_PROJECTOR_SHAPE_INIT, and either angles_rad or poses");
    projector->bytes[0] = 4 * (double)shape->slices * (double)shape->height * (double)shape->width;
    projector->bytes[1] = 4 * (double)shape->frames * (double)shape->rows * (double)shape->columns;
    /* The daemon refuses other counts of frames, and names the limit. */
    const int64_t frames = shape->frames > 0 && shape->frames <= MAX_JOB_FRAMES ? shape->frames : 0;
    struct call call = {json_pack("{ss sI sI sI sI sI sI so*}", "type", "open_projector", "slices",
                                  (json_int_t)shape->slices, "height", (json_int_t)shape->height, "width",
                                  (json_int_t)shape->width, "frames", (json_int_t)shape->frames, "rows",
                                  (json_int_t)shape->rows, "columns", (json_int_t)shape->columns, "settings",
                                  json_deep_copy(settings ? settings->values : NULL)),
                        .hook = enlist, .context = projector, .numbers = shape->poses,
                        .bytes = frames * POSE_NUMBERS * (int64_t)sizeof(double)};
    const bool ok =
        (shape->poses || add_numbers(call.request, "angles_rad", shape->angles_rad, frames, error)) &&
        client_make_call(projector->client, &call, error);
    json_decref(call.request);
    json_decref(call.reply);
    return ok;
}

tomod_status tomod_projector_open(tomod_projector **out, tomod_client *client,
                                  const tomod_projector_shape *shape, const tomod_options *settings,
                                  tomod_error *out_error) {
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    tomod_projector *projector = *out = calloc(1, sizeof *projector);
    if (!projector)
        return conclude(false, &error, out_error);
    projector->client = client;
    if (!open_projector(projector, shape, settings, &error)) {
        tomod_projector_close(projector);
        *out = NULL;
    }
    return conclude(*out, &error, out_error);
}

static void end_call(tomod_projector *projector) {
    tomod_client *client = projector->client;
    pthread_mutex_lock(&client->mutex);
    const bool is_running = projector->request && !projector->answer;
    struct ring *ring = projector->ring;
    json_decref(projector->request);
    json_decref(projector->answer);
    projector->request = projector->answer = NULL;
    projector->ring = NULL;
    projector->is_called = false;
    pthread_mutex_unlock(&client->mutex);
    (is_running ? ring_discard : ring_return)(client, ring);
}

void tomod_projector_close(tomod_projector *projector) {
    if (!projector)
        return;
    tomod_client *client = projector->client;
    client_close_own(client, "close_projector", "projector", projector->id, projector->session_number);
    end_call(projector);
    pthread_mutex_lock(&client->mutex);
    tomod_projector **at = &client->projectors;
    while (*at && *at != projector)
        at = &(*at)->next;
    if (*at)
        *at = projector->next;
    pthread_mutex_unlock(&client->mutex);
    free(projector);
}

/* Needs the mutex. */
static bool is_sound(const tomod_projector *projector, struct error *error) {
    return client_is_sound(projector->client, error) &&
           (projector->session_number == projector->client->session_number ||
            fail(error, STATUS_ABORTED, IS_LOST));
}

static bool begin_call(tomod_projector *projector, tomod_direction direction, int64_t count, bool is_on_gpu,
                       struct error *error) {
    const bool adjoint = direction == TOMOD_ADJOINT;
    if (count < 1 || (double)count * (projector->bytes[0] + projector->bytes[1]) > LARGEST_CALL_BYTES)
        return fail(error, STATUS_INVALID, "count must be at least 1, and no more than memory holds");
    pthread_mutex_lock(&projector->client->mutex);
    const bool ok =
        is_sound(projector, error) &&
        (!projector->is_called || fail(error, STATUS_STATE, "the projector's last call is not finished"));
    if (ok) {
        projector->is_called = true;
        projector->is_on_gpu = is_on_gpu;
        projector->input_bytes = count * (int64_t)projector->bytes[adjoint];
        projector->output_bytes = count * (int64_t)projector->bytes[!adjoint];
    }
    pthread_mutex_unlock(&projector->client->mutex);
    return ok;
}

static json_t *request_for(const tomod_projector *projector, const char *type, tomod_direction direction,
                           int64_t count) {
    return json_pack("{ss sI sb sI}", "type", type, "projector", (json_int_t)projector->id, "adjoint",
                     direction == TOMOD_ADJOINT, "count", (json_int_t)count);
}

/* Needs the mutex. The rings are NULL if the input was written by socket. */
static bool post_call(tomod_projector *projector, tomod_direction direction, int64_t count,
                      const struct ring *in, const struct ring *out, struct error *error) {
    tomod_client *client = projector->client;
    if (!is_sound(projector, error))
        return false;
    json_t *request = projector->request = request_for(projector, "call_projector", direction, count);
    json_object_set_new(request, "id", json_integer(++client->last_id));
    if (in)
        json_object_update_new(request,
                               json_pack("{sI sI sI}", "input_ring", (json_int_t)in->id, "output_ring",
                                         (json_int_t)out->id, "output_offset",
                                         (json_int_t)(in == projector->ring ? projector->input_bytes : 0)));
    link_post(&client->links[0], request, NULL, 0);
    return true;
}

/* Takes over the request. One of `numbers` and `wanted` is NULL. */
static bool move_piece(tomod_projector *projector, json_t *request, int64_t offset, int64_t bytes,
                       const void *numbers, void *wanted, struct error *error) {
    json_object_set_new(request, "offset", json_integer(offset));
    struct call call = {request, .proviso = {&projector->client->session_number, projector->session_number},
                        .numbers = numbers, .wanted = wanted, .bytes = bytes};
    const bool ok = client_make_call(projector->client, &call, error) &&
                    (!call.wanted || fail(error, STATUS_DISCONNECTED, "the daemon's reply lacks its values"));
    if (call.has_lapsed)
        error_set(error, STATUS_ABORTED, IS_LOST);
    json_decref(request);
    json_decref(call.reply);
    return ok;
}

tomod_status tomod_projector_start(tomod_projector *projector, tomod_direction direction, int64_t count,
                                   const float *input, tomod_error *out_error) {
    tomod_client *client = projector->client;
    struct error error;
    if (!begin_call(projector, direction, count, false, &error))
        return conclude(false, &error, out_error);
    const int64_t bytes = projector->input_bytes;
    struct ring *ring = projector->ring = ring_borrow(client, bytes + projector->output_bytes);
    bool ok = true;
    if (ring)
        memcpy(ring->segment.base, input, (size_t)bytes);
    for (int64_t done = 0; ok && !ring && done < bytes; done += PIECE_BYTES)
        ok = move_piece(projector, request_for(projector, "write_projector", direction, count), done,
                        min64(PIECE_BYTES, bytes - done), (const char *)input + done, NULL, &error);
    pthread_mutex_lock(&client->mutex);
    ok = ok && post_call(projector, direction, count, ring, ring, &error);
    pthread_mutex_unlock(&client->mutex);
    if (!ok)
        end_call(projector);
    return conclude(ok, &error, out_error);
}

tomod_status tomod_projector_start_on_gpu(tomod_projector *projector, tomod_direction direction,
                                          int64_t count, tomod_gpu_memory *input, tomod_gpu_memory *output,
                                          tomod_error *out_error) {
    tomod_client *client = projector->client;
    struct error error;
    if (!begin_call(projector, direction, count, true, &error))
        return conclude(false, &error, out_error);
    pthread_mutex_lock(&client->mutex);
    const bool ok = gpu_memory_check(client, input, &error) && gpu_memory_check(client, output, &error) &&
                    post_call(projector, direction, count, &input->ring, &output->ring, &error);
    pthread_mutex_unlock(&client->mutex);
    if (!ok)
        end_call(projector);
    return conclude(ok, &error, out_error);
}

static bool fetch_result(tomod_projector *projector, char *output, struct error *error) {
    const int64_t all = projector->output_bytes;
    bool ok = true;
    if (projector->ring)
        memcpy(output, projector->ring->segment.base + projector->input_bytes, (size_t)all);
    for (int64_t done = 0; ok && !projector->ring && done < all; done += PIECE_BYTES) {
        const int64_t bytes = min64(PIECE_BYTES, all - done);
        ok = move_piece(projector,
                        json_pack("{ss sI sI}", "type", "read_projector", "projector",
                                  (json_int_t)projector->id, "bytes", (json_int_t)bytes),
                        done, bytes, NULL, output + done, error);
    }
    return ok;
}

tomod_status tomod_projector_finish(tomod_projector *projector, float *output, int timeout_ms,
                                    tomod_error *out_error) {
    tomod_client *client = projector->client;
    const struct deadline deadline = deadline_in(client, timeout_ms);
    struct error error = {STATUS_STATE, "the projector has no call to finish"};
    pthread_mutex_lock(&client->mutex);
    while (projector->request && !projector->answer && is_sound(projector, &error) &&
           client_wait(client, deadline, "the projector's call", &error))
        continue;
    const bool is_over = projector->answer || (projector->request && error.status != STATUS_TIMEOUT &&
                                               error.status != STATUS_AGAIN);
    bool ok = message_is(projector->answer, "reply");
    if (projector->answer && !ok)
        message_to_error(projector->answer, &error);
    pthread_mutex_unlock(&client->mutex);
    ok = ok && (!output || projector->is_on_gpu || fetch_result(projector, (char *)output, &error));
    if (is_over)
        end_call(projector);
    return conclude(ok, &error, out_error);
}
