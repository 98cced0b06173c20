/* The requests that begin, keep and end a session. */
#include <string.h>

#include "daemon/clients/request.h"
#include "daemon/scans/scan.h"

struct hello {
    char name[MAX_NAME_BYTES + 1], session[SESSION_TOKEN_LENGTH + 1];
    int64_t link;
    double timeout_s;
};

#define AT(member) offsetof(struct hello, member)
static const struct field hello_fields[] = {
    {"name", FIELD_TEXT, AT(name), "", .max = MAX_NAME_BYTES},
    {"timeout_s", FIELD_REAL, AT(timeout_s), "auto", .min = 0.5, .max = 86400},
    {"session", FIELD_TEXT, AT(session), "", .max = SESSION_TOKEN_LENGTH},
    {"link", FIELD_INTEGER, AT(link), "0", .max = MAX_LINKS - 1},
    {0},
};

static const struct field no_fields[] = {{0}};

/* The old connection may have lost them. */
static void repeat_scan_events(struct server *server, struct client *client) {
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        if (scan->producer == client)
            scan->told_window = (struct range){0, 0};
    if (client->last_bad_news)
        client_tell(client, json_incref(client->last_bad_news));
}

bool serve_hello(struct request *request, struct error *error) {
    struct server *server = request->server;
    struct hello hello;
    if (!request_parse(request, hello_fields, &hello, error))
        return false;
    if (request->client)
        return fail(error, STATUS_STATE, "this connection has already said hello");
    if (!hello.session[0] && hello.link != 0)
        return fail(error, STATUS_INVALID, "link must be 0 unless session names the session to join");
    struct client *client = hello.session[0]
                                ? client_by_token(server, hello.session)
                                : client_create(server, hello.name, request->key, hello.timeout_s, error);
    if (!client && hello.session[0])
        return fail(error, STATUS_DISCONNECTED, "the session is over: it timed out, or the daemon restarted");
    if (!client)
        return false;
    if (strcmp(client->key, request->key) != 0)
        return fail(error, STATUS_DENIED, "the session belongs to another key");

    client->heard_at = server->now;
    request->client = client;
    request->link = &client->links[hello.link];
    link_reset(request->link);
    request->link->route = request->incoming->route;
    json_object_update_new(request->reply,
                           json_pack("{si ss ss sf sI si sI sI}", "version", PROTOCOL_VERSION, "daemon",
                                     TOMOD_VERSION, "session", client->token, "timeout_s", client->timeout_s,
                                     "credit_bytes", (json_int_t)CREDIT_BYTES, "credit_chunks", CREDIT_CHUNKS,
                                     "max_chunk_bytes", (json_int_t)MAX_CHUNK_BYTES, "ring_limit_bytes",
                                     (json_int_t)server->config.ring_limit));
    json_object_set_new(request->reply, "read_only", json_boolean(client->rights != RIGHTS_ALL));
    json_object_set_new(request->reply, "epoch", json_string(server->epoch));
    request_answer(request->link, request->id, json_incref(request->reply));
    request->deferred = true;
    if (hello.link == 0)
        repeat_scan_events(server, client);
    if (hello.link == 0 && server->drain.begun)
        drain_tell(server, client);
    return true;
}

bool serve_ping(struct request *request, struct error *error) {
    return request_parse(request, no_fields, NULL, error);
}

bool serve_goodbye(struct request *request, struct error *error) {
    if (!request_parse(request, no_fields, NULL, error))
        return false;
    request_answer(request->link, request->id, json_object());
    request->deferred = true;
    client_drop(request->server, request->client,
                &(struct error){STATUS_DISCONNECTED, "the client said goodbye"});
    return true;
}
