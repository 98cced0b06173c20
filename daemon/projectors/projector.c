#include "daemon/projectors/projector.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/clients/request.h"
#include "daemon/scans/eviction.h"
#include "proto/pixels.h"

struct projector *projector_find(struct server *server, const struct client *client, int64_t id,
                                 struct error *error) {
    for (struct projector *projector = server->projectors; projector; projector = projector->next)
        if (projector->id == id && (!client || projector->client == client))
            return projector;
    error_set(error, STATUS_NOT_FOUND, "the client has no projector %" PRId64, id);
    return NULL;
}

struct projector *projector_of(struct server *server, const struct work *work) {
    struct projector *projector = server->projectors;
    while (projector && &projector->work != work)
        projector = projector->next;
    return projector;
}

bool projector_take_room(struct server *server, struct range *room, int64_t bytes, struct error *error) {
    const struct demand demand = {
        .shapes = {{.frames = 1, .rows = 1, .columns = bytes, .window_rows = 1, .pixel_type = PIXEL_UINT8}}};
    int64_t offset = extents_take_top(&server->pool.scans, bytes);
    json_t *evicted = json_array();
    if (offset < 0 && eviction_make_room(server, &demand, AREA_MEMORY, COST_NOTHING, evicted, error))
        offset = extents_take_top(&server->pool.scans, bytes);
    json_decref(evicted);
    if (offset < 0)
        return fail(error, STATUS_NO_MEMORY,
                    "the projector needs %s of the daemon's memory, whose largest free piece is %s",
                    bytes_text(bytes).text, bytes_text(extents_largest(&server->pool.scans)).text);
    *room = (struct range){offset, offset + bytes};
    return true;
}

void projector_give_room(struct server *server, struct range *room) {
    if (range_count(*room) > 0)
        extents_give(&server->pool.scans, room->first, range_count(*room));
    *room = (struct range){0, 0};
}

int64_t projector_bytes(const struct projector *projector, bool of_projections) {
    return 4 * (of_projections ? projector_pixels : projector_voxels)(&projector->recipe);
}

static void count_users(const struct projector_call *call, int change) {
    if (call->in.ring) {
        call->in.ring->users += change;
        call->out.ring->users += change;
    }
}

/* To the scheduler, a volume that cannot be split is one slice. */
void projector_start(struct server *server, struct projector *projector, const struct projector_call *call) {
    const int64_t each = projector->recipe.domain.is_whole ? 1 : projector->recipe.scan.rows,
                  slices = call->count * each;
    projector->call = *call;
    projector->call.states = allocate((size_t)slices);
    projector->result = (struct range){0, 0};
    count_users(call, 1);
    scheduler_add(&server->scheduler, &projector->work, projector, &projector->client->account, slices,
                  projector->call.states);
    work_set_room(&projector->work, slices, slices);
    for (int64_t i = 0; i < slices; i++) {
        work_set_ready(&projector->work, i);
        if (each > 1 && i % each == 0)
            work_cut_before(&projector->work, i);
    }
}

void projector_fill_order(const struct projector *projector, const struct assignment *slab,
                          struct order *order) {
    const struct projector_call *call = &projector->call;
    const struct ring *in = call->in.ring, *out = call->out.ring;
    *order = (struct order){
        .kind = ORDER_CALL,
        .id = projector->id,
        .call = {call->adjoint, in && in->use == RING_GPU, in ? in->id : POOL_SEGMENT, call->in.offset},
        .recipe = projector->recipe,
        .angles = projector->motion.first,
        .kernel = projector->offers[slab->device].kernel,
        .slices = slab->slices,
        .out_segment = out ? out->id : POOL_SEGMENT,
        .out = {call->out.offset}};
}

void projector_fail_call(struct projector *projector, const struct error *reason) {
    if (projector->call.id && projector->call.failure.status == STATUS_OK) {
        projector->call.failure = *reason;
        work_stop(&projector->work);
    }
}

void projector_close(struct projector *projector) {
    projector_fail_call(projector, &(struct error){STATUS_ABORTED, "its projector was closed"});
    projector->client = NULL;
}

/* A device's offer outlasts its worker, but a new worker must have the rings first. */
static void pass_on_offers(struct server *server, struct projector *projector) {
    const struct ring *in = projector->call.in.ring, *out = projector->call.out.ring;
    for (int device = 0; device < server->worker_count; device++) {
        const uint64_t bit = UINT64_C(1) << device;
        const struct worker *worker = &server->workers[device];
        const bool is_able = projector->able & bit && (!in || ring_reaches(in, worker));
        if (worker->state == WORKER_READY && projector->answered & ~projector->work.answered & bit &&
            (!is_able || !in || in->mapped & out->mapped & bit))
            work_set_offer(&projector->work, device, is_able ? &projector->offers[device] : NULL);
    }
}

static void end_call(struct server *server, struct projector *projector) {
    struct projector_call *call = &projector->call;
    const bool ok = call->failure.status == STATUS_OK;
    if (projector->client)
        request_answer(&projector->client->links[0], call->id,
                       ok ? json_object() : message_from_error("error", &call->failure));
    if (ok && !call->out.ring)
        projector->result = (struct range){
            call->out.offset, call->out.offset + call->count * projector_bytes(projector, !call->adjoint)};
    scheduler_remove(&server->scheduler, &projector->work);
    count_users(call, -1);
    json_decref(call->id);
    free(call->states);
    *call = (struct projector_call){0};
}

static void advance_call(struct server *server, struct projector *projector) {
    const struct work *work = &projector->work;
    struct error error;
    pass_on_offers(server, projector);
    if (work->doomed) {
        error_set(&error, STATUS_DEVICE, "%d workers died on the same call; the last time, %s", MOST_STRIKES,
                  projector->refusal.text);
        projector_fail_call(projector, &error);
    } else if (!work->able && __builtin_popcountll(work->answered) == server->worker_count) {
        projector_fail_call(projector, &projector->refusal);
    }
    if (work->running == 0 && (work->stopped || work->done == work->slices))
        end_call(server, projector);
}

void projectors_advance(struct server *server) {
    for (struct projector **at = &server->projectors, *projector; (projector = *at);) {
        if (projector->call.id)
            advance_call(server, projector);
        if (projector->client || projector->call.id || projector->borrowers > 0) {
            at = &projector->next;
            continue;
        }
        *at = projector->next;
        projector_give_room(server, &projector->motion);
        projector_give_room(server, &projector->room);
        free(projector);
    }
}
