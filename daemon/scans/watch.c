#include "daemon/scans/watch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/clients/request.h"

static void claim(struct client *client, struct scan *scan) {
    if (scan->kind != SCAN_HELD || scan->content == CONTENT_VOLUME || scan->deleted || scan->is_copy)
        return;
    struct claim *made = allocate(sizeof *made);
    made->scan = scan;
    scan->holds++;
    LIST_APPEND(client->claims, made);
}

static void release(struct claim **at) {
    struct claim *released = *at;
    *at = released->next;
    released->scan->holds--;
    free(released);
}

void watchers_claim(struct server *server, struct scan *scan) {
    for (struct client *client = server->clients; client; client = client->next)
        if (client->watches)
            claim(client, scan);
}

void watchers_tell(struct server *server, const struct scan *scan) {
    for (struct client *client = server->clients; client; client = client->next)
        for (const struct claim *kept = client->claims; kept; kept = kept->next)
            if (kept->scan == scan)
                client_tell(client, json_pack("{ss sI}", "type", "scan_over", "scan", (json_int_t)scan->id));
}

void watcher_release_all(struct client *client) {
    client->watches = false;
    while (client->claims)
        release(&client->claims);
}

bool serve_watch(struct request *request, struct error *error) {
    static const struct field fields[] = {{"existing", FIELD_BOOL, 0, .fallback = "false"}, {0}};
    bool existing;
    if (!request_parse(request, fields, &existing, error))
        return false;
    for (struct scan *scan = request->server->scans; scan && !request->client->watches; scan = scan->next)
        if (existing || !scan->settled)
            claim(request->client, scan);
    request->client->watches = true;
    return true;
}

bool serve_next_scan(struct request *request, struct error *error) {
    if (!request_parse(request, (const struct field[]){{0}}, NULL, error))
        return false;
    if (!request->client->watches)
        return fail(error, STATUS_STATE, "the client must first ask to watch");
    struct claim *next = request->client->claims;
    while (next && (next->handed_out || !next->scan->settled))
        next = next->next;
    if (next) {
        next->handed_out = true;
        json_object_update_new(request->reply, scan_describe(next->scan));
    }
    return true;
}

bool serve_release_scan(struct request *request, struct error *error) {
    static const struct field fields[] = {{"scan", FIELD_INTEGER, 0, NULL, .min = 1, .max = MAX_ID}, {0}};
    int64_t id;
    if (!request_parse(request, fields, &id, error))
        return false;
    struct claim **at = &request->client->claims;
    while (*at && (*at)->scan->id != id)
        at = &(*at)->next;
    if (!*at)
        return fail(error, STATUS_NOT_FOUND, "no scan %" PRId64 " is kept for this client", id);
    release(at);
    return true;
}
