/* The requests of watchers. */
#include <inttypes.h>
#include <string.h>

#include "daemon/clients/request.h"
#include "daemon/scans/watch.h"

struct watch_request {
    char name[MAX_WATCHER_NAME + 1];
    double keep_s;
    int64_t scan;
    bool existing, later;
};

#define AT(member) offsetof(struct watch_request, member)
static const struct field watch_fields[] = {
    {"existing", FIELD_BOOL, AT(existing), .fallback = "false"},
    {"name", FIELD_TEXT, AT(name), "", .max = MAX_WATCHER_NAME},
    {"keep_s", FIELD_REAL, AT(keep_s), "604800", .max = 1e10},
    {0},
};
static const struct field unwatch_fields[] = {{"name", FIELD_TEXT, AT(name), NULL, .max = MAX_WATCHER_NAME},
                                              {0}};
static const struct field release_fields[] = {
    {"scan", FIELD_INTEGER, AT(scan), NULL, .min = 1, .max = MAX_ID},
    {"later", FIELD_BOOL, AT(later), .fallback = "false"},
    {0}};

static struct watcher *find_named(const struct request *request, const char *name, bool any_key) {
    for (struct watcher *watcher = request->server->watchers; watcher && name[0]; watcher = watcher->next)
        if (strcmp(watcher->name, name) == 0 && (any_key || strcmp(watcher->key, request->client->key) == 0))
            return watcher;
    return NULL;
}

/* Read-only keys are counted apart, so that they cannot use up the others' places. */
static bool check_room(const struct server *server, bool read_only, struct error *error) {
    int64_t count = 0;
    for (const struct watcher *watcher = server->watchers; watcher; watcher = watcher->next)
        count += watcher->name[0] && watcher->read_only == read_only;
    return count < server->config.max_clients ||
           fail(error, STATUS_LIMIT,
                "the daemon already has max_clients, %" PRId64 " named watchers: have it forget some", count);
}

static void dismiss_client(struct request *request, const struct watcher *watcher, const char *reason) {
    struct error error;
    error_set(&error, STATUS_STATE, "another client has %s '%s'", reason, watcher->name);
    if (watcher->client && watcher->client != request->client)
        client_drop(request->server, watcher->client, &error);
}

/* A watcher that comes back has had all from its first on. */
static void claim_earlier_scans(struct server *server, struct watcher *watcher, bool ended_too, bool is_new) {
    const int64_t before = watcher->first_scan;
    for (struct scan *scan = server->scans; scan && scan->id < before; scan = scan->next)
        if (ended_too || (is_new && !scan->settled)) {
            watcher_consider(watcher, scan);
            watcher->first_scan = min64(watcher->first_scan, scan->id);
        }
}

bool serve_watch(struct request *request, struct error *error) {
    struct server *server = request->server;
    struct client *client = request->client;
    struct watch_request fields;
    if (!request_parse(request, watch_fields, &fields, error))
        return false;
    struct watcher *watcher = watcher_of(server, client);
    if (watcher)
        return !fields.name[0] || strcmp(watcher->name, fields.name) == 0 ||
               fail(error, STATUS_STATE, "the client already watches, and not under that name");
    const bool read_only = client->rights != RIGHTS_ALL;
    watcher = find_named(request, fields.name, false);
    const bool is_new = !watcher;
    json_object_set_new(request->reply, "resumed", json_boolean(!is_new));
    if (watcher) {
        dismiss_client(request, watcher, "taken over watching as");
    } else if (!fields.name[0] || check_room(server, read_only, error)) {
        watcher = watcher_create(server);
        memcpy(watcher->name, fields.name, sizeof watcher->name);
        snprintf(watcher->key, sizeof watcher->key, "%s", client->key);
        watcher->newest_scan = server->last_scan_id;
        watcher->first_scan = server->last_scan_id + 1;
    } else {
        return false;
    }
    claim_earlier_scans(server, watcher, fields.existing, is_new);
    watcher->client = client;
    watcher->read_only = read_only;
    watcher->keep_s = fields.keep_s;
    watcher->awaited_until = 0;
    watcher->changed = true;
    for (struct claim *claim = watcher->claims; claim; claim = claim->next)
        claim->handed_out = claim->put_off = false;
    return true;
}

bool serve_unwatch(struct request *request, struct error *error) {
    struct watch_request fields;
    if (!request_parse(request, unwatch_fields, &fields, error))
        return false;
    struct watcher *watcher = find_named(request, fields.name, false);
    if (!watcher && request->client->rights == RIGHTS_ALL)
        watcher = find_named(request, fields.name, true);
    if (!watcher)
        return fail(error, STATUS_NOT_FOUND, "no watcher is named '%s'", fields.name);
    dismiss_client(request, watcher, "ended the watching as");
    watcher_free(request->server, watcher);
    return true;
}

bool serve_next_scan(struct request *request, struct error *error) {
    if (!request_parse(request, (const struct field[]){{0}}, NULL, error))
        return false;
    struct watcher *watcher = watcher_of(request->server, request->client);
    if (!watcher)
        return fail(error, STATUS_STATE, "the client must first ask to watch");
    struct claim *next = watcher->claims;
    while (next && (next->handed_out || (next->scan && !next->scan->settled)))
        next = next->next;
    if (!next)
        return true;
    json_object_update_new(request->reply,
                           next->scan ? scan_describe(next->scan) : scan_describe_lost(next->id, next->name));
    if (!next->scan)
        json_object_set_new(request->reply, "message", json_string(next->loss.text));
    json_object_set_new(request->reply, "handed_out_before", json_boolean(next->handed_out_before));
    next->handed_out = next->handed_out_before = true;
    watcher->changed = true;
    return true;
}

bool serve_release_scan(struct request *request, struct error *error) {
    struct watch_request fields;
    if (!request_parse(request, release_fields, &fields, error))
        return false;
    struct watcher *watcher = watcher_of(request->server, request->client);
    struct claim **at = claim_find(watcher, fields.scan);
    if (!at)
        return fail(error, STATUS_NOT_FOUND, "no scan %" PRId64 " is kept for this client", fields.scan);
    if (fields.later)
        (*at)->put_off = (*at)->handed_out = true;
    else
        claim_release(watcher, at);
    return true;
}
