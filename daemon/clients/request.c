#include "daemon/clients/request.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/scans/watch.h"

struct request_kind {
    const char *type;
    request_handler *serve;
    bool has_pixels;
    /* The reply is kept, and repeated for a retry, because doing the request again would not be the same. */
    bool remembered;
    bool only_reads;  /* a read-only key may ask it */
    bool begins_work; /* it is refused while the daemon stops */
};

static const struct request_kind kinds[] = {
    {"chunk", serve_chunk, .has_pixels = true},
    {"ack", serve_ack, .only_reads = true},
    {"ping", serve_ping, .only_reads = true},
    {"hello", serve_hello, .only_reads = true},
    {"goodbye", serve_goodbye, .only_reads = true},
    {"status", serve_status, .only_reads = true},
    {"open_scan", serve_open_scan, .has_pixels = true, .remembered = true, .begins_work = true},
    {"find_scan", serve_find_scan, .only_reads = true},
    {"resume_scan", .serve = serve_resume_scan},
    {"set_angles", .serve = serve_set_angles},
    {"set_shifts", .serve = serve_set_shifts},
    {"warn_scan", .serve = serve_warn_scan},
    {"tune_source", .serve = serve_tune_source},
    {"end_scan", serve_end_scan, .remembered = true},
    {"abort_scan", serve_abort_scan, .remembered = true},
    {"delete_scan", serve_delete_scan, .remembered = true},
    {"open_job", serve_open_job, .remembered = true, .only_reads = true, .begins_work = true},
    {"read_job", serve_read_job, .only_reads = true},
    {"close_job", serve_close_job, .remembered = true, .only_reads = true},
    {"read_view", serve_read_view, .only_reads = true},
    {"open_view", serve_open_view, .remembered = true, .only_reads = true},
    {"change_view", serve_change_view, .remembered = true, .only_reads = true},
    {"close_view", serve_close_view, .remembered = true, .only_reads = true},
    {"open_projector", serve_open_projector, .has_pixels = true, .remembered = true, .begins_work = true},
    {"write_projector", serve_write_projector, .has_pixels = true},
    {"call_projector", serve_call_projector, .begins_work = true},
    {"read_projector", .serve = serve_read_projector},
    {"close_projector", serve_close_projector, .remembered = true},
    {"watch", serve_watch, .only_reads = true},
    {"unwatch", serve_unwatch, .remembered = true, .only_reads = true},
    {"next_scan", serve_next_scan, .remembered = true, .only_reads = true},
    {"release_scan", serve_release_scan, .remembered = true, .only_reads = true},
};

bool request_parse(struct request *request, const struct field *table, void *target, struct error *error) {
    return fields_parse(table, target, request->body, "field", error);
}

static json_t *make_reply(json_t *id, json_t *members) {
    json_t *reply = json_pack("{ss sO*}", "type", "reply", "id", id);
    json_object_update(reply, members);
    json_decref(members);
    return reply;
}

void request_answer(struct link *link, json_t *id, json_t *members) {
    link_post(link, make_reply(id, members));
}

static const struct request_kind *find_kind(const json_t *header, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (message_is(header, kinds[i].type))
            return &kinds[i];
    if (json_is_string(json_object_get(header, "type")))
        error_set(error, STATUS_UNSUPPORTED, "unknown type of request '%s'", message_text(header, "type"));
    else
        error_set(error, STATUS_INVALID, "the field 'type' must name a request");
    return NULL;
}

static bool check_envelope(const struct request *request, const struct request_kind *kind,
                           struct error *error) {
    const json_t *version = json_object_get(request->body, "version");
    if ((version || kind->serve == serve_hello) && json_integer_value(version) != PROTOCOL_VERSION)
        return fail(error, STATUS_UNSUPPORTED, "version must be %d, the protocol that this daemon speaks",
                    PROTOCOL_VERSION);
    if (!request->id && json_object_get(request->body, "id"))
        return fail(error, STATUS_INVALID, "id must be a whole number");
    if (request->incoming->frames > 1 + kind->has_pixels)
        return fail(error, STATUS_INVALID, "the message has %d frames, but the limit for %s is %d",
                    request->incoming->frames, kind->type, 1 + kind->has_pixels);
    if (!request->client && kind->serve != serve_hello)
        return fail(error, STATUS_DISCONNECTED, "this connection has no session: begin with hello");
    return true;
}

/* A job on a streamed scan moves its window, and aborts it by leaving. */
static bool check_not_streamed(const struct request *request, struct error *error) {
    static const struct field id_field = {"scan", FIELD_INTEGER, 0, NULL, .min = 1, .max = MAX_ID};
    json_t *named = json_object_get(request->body, "scan");
    int64_t id;
    if (!named)
        return true; /* the handler says that it is missing */
    const struct scan *scan =
        field_set(&id_field, &id, named, error) ? scan_find(request->server, id, error) : NULL;
    return scan &&
           (scan->kind != SCAN_STREAMED ||
            fail(error, STATUS_DENIED,
                 "this client's key is read-only, so it may run jobs only on held scans, and scan %" PRId64
                 " is %s",
                 id, scan_kind_names[scan->kind]));
}

/* A daemon that is stopping lets its watchers finish. */
static bool is_for_claimed_scan(const struct request *request, const struct request_kind *kind) {
    return kind->serve == serve_open_job &&
           claim_find(watcher_of(request->server, request->client), message_integer(request->body, "scan"));
}

static bool check_allowed(struct request *request, const struct request_kind *kind, struct error *error) {
    const bool read_only = request->client && request->client->rights != RIGHTS_ALL;
    if (read_only && !kind->only_reads)
        return fail(error, STATUS_DENIED, "this client's key is read-only, so it may not ask for %s",
                    kind->type);
    if (read_only && kind->serve == serve_open_job && !check_not_streamed(request, error))
        return false;
    request->comes_too_late =
        kind->begins_work && request->server->drain.begun && !is_for_claimed_scan(request, kind);
    return !request->comes_too_late ||
           fail(error, STATUS_STATE, "the daemon is stopping, and takes no new scans or jobs");
}

static bool carry_out(struct request *request, struct error *error) {
    /* A connection outlasts its key's place on the list. */
    if (!request->client && access_rights(&request->server->config, request->key) == RIGHTS_NONE)
        return fail(error, STATUS_DENIED, "the client's key was revoked");
    const struct request_kind *kind = find_kind(request->body, error);
    if (!kind || !check_envelope(request, kind, error))
        return false;
    json_t *last_reply = request->client ? request->client->last_reply : NULL;
    if (json_is_true(json_object_get(request->body, "retry")) &&
        json_equal(request->id, json_object_get(last_reply, "id")))
        return json_object_update(request->reply, last_reply) == 0;

    const char *const envelope[] = {"type", "id", "version", "retry"};
    for (size_t i = 0; i < COUNT_OF(envelope); i++)
        json_object_del(request->body, envelope[i]);
    if (!check_allowed(request, kind, error) || !kind->serve(request, error))
        return false;
    /* The end of the turn does so too, which is enough for the frequent ones. */
    if (kind->remembered || (!kind->only_reads && !kind->has_pixels))
        state_commit(request->server);
    if (kind->remembered && request->client) {
        json_decref(last_reply);
        request->client->last_reply = make_reply(request->id, json_incref(request->reply));
    }
    return true;
}

void request_serve(struct server *server, struct incoming *incoming) {
    struct request request = {.server = server, .incoming = incoming, .reply = json_object()};
    struct error error = {STATUS_SYSTEM, "out of memory"};
    request.client = client_by_route(server, &incoming->route, &request.link);
    request.key = access_key_of(incoming);
    /* A peer may choose its route, and so take that of a connection that was cut. */
    if (request.client && strcmp(request.client->key, request.key) != 0) {
        link_reset(request.link);
        request.client = NULL;
    }
    if (request.client)
        request.client->heard_at = server->now;
    request.body = message_decode(zmq_msg_data(&incoming->header), zmq_msg_size(&incoming->header), &error);
    json_t *id = json_object_get(request.body, "id");
    request.id = json_is_integer(id) ? json_incref(id) : NULL;
    if (!request.body)
        request.id = message_salvage_id(zmq_msg_data(&incoming->header), zmq_msg_size(&incoming->header));

    const bool ok = request.body && carry_out(&request, &error);
    if (!request.deferred) {
        json_t *answer =
            make_reply(request.id, ok ? json_incref(request.reply) : message_from_error("error", &error));
        if (request.comes_too_late)
            json_object_set_new(answer, "stopping", json_true());
        if (request.client && !request.client->dropped)
            link_post(request.link, answer);
        else
            door_send_unqueued(&server->door, &incoming->route, answer);
    }
    json_decref(request.reply);
    json_decref(request.id);
    json_decref(request.body);
}
