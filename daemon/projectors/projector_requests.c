/* The requests that open, call and close projectors. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/clients/request.h"
#include "daemon/projectors/projector.h"
#include "proto/plan/poses.h"

#define MOST_BATCH 65536

struct opening {
    struct projector_shape shape;
    json_t *angles_rad, *angles_deg, *settings;
};

#define SIZE(member, most)                                                                                   \
    { #member, FIELD_INTEGER, offsetof(struct opening, shape.member), NULL, .min = 1, .max = (most) }
static const struct field open_fields[] = {
    SIZE(slices, MAX_SLICE_WIDTH),
    SIZE(height, MAX_SLICE_WIDTH),
    SIZE(width, MAX_SLICE_WIDTH),
    SIZE(frames, MAX_JOB_FRAMES),
    SIZE(rows, MAX_SLICE_WIDTH),
    SIZE(columns, MAX_COLUMNS),
    {"angles_rad", FIELD_ARRAY, offsetof(struct opening, angles_rad), .fallback = "none"},
    {"angles_deg", FIELD_ARRAY, offsetof(struct opening, angles_deg), .fallback = "none"},
    {"settings", FIELD_OBJECT, offsetof(struct opening, settings), .fallback = "none"},
    {0},
};

struct use {
    int64_t id, count, offset, bytes;
    bool adjoint;
    int64_t input_ring, input_offset, output_ring, output_offset;
};

#define AT(member) offsetof(struct use, member)
#define PROJECTOR_FIELD                                                                                      \
    { "projector", FIELD_INTEGER, AT(id), NULL, .min = 1, .max = MAX_ID }
#define COUNT_FIELD                                                                                          \
    { "count", FIELD_INTEGER, AT(count), "1", .min = 1, .max = MOST_BATCH }
#define ADJOINT_FIELD                                                                                        \
    { "adjoint", FIELD_BOOL, AT(adjoint), .fallback = "false" }
#define OFFSET_FIELD(member)                                                                                 \
    { #member, FIELD_INTEGER, AT(member), "0", .max = MAX_ID }
static const struct field write_fields[] = {
    PROJECTOR_FIELD, COUNT_FIELD, ADJOINT_FIELD, OFFSET_FIELD(offset), {0}};
static const struct field call_fields[] = {
    PROJECTOR_FIELD,
    COUNT_FIELD,
    ADJOINT_FIELD,
    {"input_ring", FIELD_INTEGER, AT(input_ring), "none", .min = 1, .max = MAX_ID},
    OFFSET_FIELD(input_offset),
    {"output_ring", FIELD_INTEGER, AT(output_ring), "none", .min = 1, .max = MAX_ID},
    OFFSET_FIELD(output_offset),
    {0}};
static const struct field read_fields[] = {
    PROJECTOR_FIELD,
    OFFSET_FIELD(offset),
    {"bytes", FIELD_INTEGER, AT(bytes), NULL, .min = 1, .max = MAX_CHUNK_BYTES},
    {0}};
static const struct field close_fields[] = {PROJECTOR_FIELD, {0}};

/* Copies the angles, or the poses that came as the message's second frame, to the pool. */
static bool take_motion(const struct request *request, const struct opening *fields, struct range *place,
                        struct error *error) {
    const int64_t frames = fields->shape.frames, bytes = (int64_t)zmq_msg_size(&request->incoming->pixels);
    const bool has_angles = fields->angles_rad || fields->angles_deg;
    if (bytes != (has_angles ? 0 : frames * POSE_NUMBERS * (int64_t)sizeof(double)))
        return fail(error, STATUS_INVALID,
                    "a projector needs either angles, or a second frame with %d float64 for each pose",
                    POSE_NUMBERS);
    if (!angles_check(fields->angles_rad, fields->angles_deg, frames, error) ||
        !projector_take_room(request->server, place, has_angles ? frames * (int64_t)sizeof(double) : bytes,
                             error))
        return false;
    double *numbers = (double *)(request->server->pool.segment.base + place->first);
    for (int64_t i = 0; has_angles && i < frames; i++)
        numbers[i] = angle_rad_at(fields->angles_rad, fields->angles_deg, i);
    if (!has_angles)
        memcpy(numbers, zmq_msg_data(&request->incoming->pixels), (size_t)bytes);
    return true;
}

static bool check_count(const struct request *request, struct error *error) {
    int64_t count = 0;
    for (const struct projector *other = request->server->projectors; other; other = other->next)
        count += other->client == request->client;
    return count < request->server->config.max_jobs ||
           fail(error, STATUS_LIMIT, "the client already has max_jobs, %" PRId64 " projectors: close some",
                count);
}

bool serve_open_projector(struct request *request, struct error *error) {
    struct server *server = request->server;
    struct opening fields;
    struct settings settings;
    struct range place = {0, 0};
    if (!request_parse(request, open_fields, &fields, error) || !check_count(request, error) ||
        !fields_parse(settings_table, &settings, fields.settings, "setting", error) ||
        !take_motion(request, &fields, &place, error))
        return false;
    const double *numbers = (const double *)(server->pool.segment.base + place.first);
    const struct motion motion = fields.angles_rad || fields.angles_deg
                                     ? (struct motion){.angles_rad = numbers}
                                     : (struct motion){.poses = numbers};
    struct recipe recipe;
    if (!recipe_begin_projector(&recipe, &settings, &fields.shape, motion, error)) {
        projector_give_room(server, &place);
        return false;
    }
    struct projector *projector = allocate(sizeof *projector);
    *projector = (struct projector){
        .id = ++server->last_job_id, .client = request->client, .recipe = recipe, .motion = place};
    LIST_APPEND(server->projectors, projector);
    json_object_update_new(request->reply,
                           json_pack("{sI so}", "projector", (json_int_t)projector->id, "settings",
                                     settings_pick(&recipe.settings, FOR_PROJECTOR)));
    return true;
}

static struct projector *named_projector(struct request *request, const struct field *table, struct use *use,
                                         struct error *error) {
    return request_parse(request, table, use, error)
               ? projector_find(request->server, request->client, use->id, error)
               : NULL;
}

static bool check_idle(const struct projector *projector, struct error *error) {
    return !projector->call.id || fail(error, STATUS_STATE, "the projector's last call has not ended");
}

bool serve_write_projector(struct request *request, struct error *error) {
    struct server *server = request->server;
    struct use use;
    struct projector *projector = named_projector(request, write_fields, &use, error);
    if (!projector || !check_idle(projector, error))
        return false;
    const int64_t input_bytes = use.count * projector_bytes(projector, use.adjoint),
                  all = input_bytes + use.count * projector_bytes(projector, !use.adjoint);
    const int64_t bytes = (int64_t)zmq_msg_size(&request->incoming->pixels);
    projector->result = (struct range){0, 0};
    if (range_count(projector->room) < all) {
        if (projector->borrowers > 0)
            return fail(error, STATUS_STATE, "the projector's last result is still on its way");
        projector->written = 0;
        projector_give_room(server, &projector->room);
        if (!projector_take_room(server, &projector->room, all, error))
            return false;
    }
    if (use.offset > projector->written || bytes < 1 || bytes > input_bytes - use.offset)
        return fail(error, STATUS_INVALID, "the input has %" PRId64 " bytes, which must be written in order",
                    input_bytes);
    memcpy(server->pool.segment.base + projector->room.first + use.offset,
           zmq_msg_data(&request->incoming->pixels), (size_t)bytes);
    projector->written = use.offset + bytes;
    return true;
}

static bool place_in_ring(struct request *request, int64_t id, int64_t offset, int64_t bytes,
                          struct array_place *place, struct error *error) {
    *place = (struct array_place){ring_find(request->server, request->client, id, RING_GPU, error), offset};
    if (!place->ring && !(place->ring = ring_find(request->server, request->client, id, RING_OUTPUT, error)))
        return false;
    return (offset % 4 == 0 && bytes <= place->ring->segment.bytes - offset) ||
           fail(error, STATUS_INVALID,
                "%" PRId64 " bytes from %" PRId64 " must be whole float32 inside the ring's %" PRId64, bytes,
                offset, place->ring->segment.bytes);
}

static bool place_arrays(struct request *request, const struct projector *projector, const struct use *use,
                         struct projector_call *call, struct error *error) {
    const int64_t in_bytes = use->count * projector_bytes(projector, use->adjoint),
                  out_bytes = use->count * projector_bytes(projector, !use->adjoint);
    if (use->input_ring < 0 && use->output_ring < 0) {
        call->in.offset = projector->room.first;
        call->out.offset = projector->room.first + in_bytes;
        return (projector->written == in_bytes && in_bytes + out_bytes <= range_count(projector->room)) ||
               fail(error, STATUS_STATE,
                    "the call names no rings, and write_projector has not brought its input");
    }
    if (!place_in_ring(request, use->input_ring, use->input_offset, in_bytes, &call->in, error) ||
        !place_in_ring(request, use->output_ring, use->output_offset, out_bytes, &call->out, error))
        return false;
    if (strcmp(call->in.ring->gpu, call->out.ring->gpu) != 0)
        return fail(error, STATUS_INVALID,
                    "the input and the output must be on the same GPU, or both on none");
    return call->in.ring != call->out.ring || call->in.offset + in_bytes <= call->out.offset ||
           call->out.offset + out_bytes <= call->in.offset ||
           fail(error, STATUS_INVALID, "the input and the output overlap");
}

bool serve_call_projector(struct request *request, struct error *error) {
    struct use use;
    struct projector *projector = named_projector(request, call_fields, &use, error);
    if (!projector)
        return false;
    if (!request->id)
        return fail(error, STATUS_INVALID, "a call needs an id, since its reply comes later");
    if (!json_equal(projector->call.id, request->id)) { /* which comes again after a cut */
        struct projector_call call = {.adjoint = use.adjoint, .count = use.count};
        if (use.count * projector->recipe.scan.rows > MAX_ROWS)
            return fail(error, STATUS_LIMIT, "a batch may have %d detector rows in all", MAX_ROWS);
        if (!check_idle(projector, error) || !place_arrays(request, projector, &use, &call, error))
            return false;
        call.id = json_incref(request->id);
        projector_start(request->server, projector, &call);
    }
    request->deferred = true;
    return true;
}

bool serve_read_projector(struct request *request, struct error *error) {
    struct use use;
    struct projector *projector = named_projector(request, read_fields, &use, error);
    if (!projector)
        return false;
    if (use.bytes > range_count(projector->result) - use.offset)
        return fail(error, STATUS_INVALID, "the projector's result has only %" PRId64 " bytes",
                    range_count(projector->result));
    link_post_pixels(request->link, json_pack("{ss sO*}", "type", "reply", "id", request->id),
                     request->server->pool.segment.base + projector->result.first + use.offset, use.bytes,
                     &projector->borrowers);
    request->deferred = true;
    return true;
}

bool serve_close_projector(struct request *request, struct error *error) {
    struct use use;
    struct projector *projector = named_projector(request, close_fields, &use, error);
    if (projector)
        projector_close(projector);
    return projector;
}
