#include "daemon/clients/holders.h"

#include "daemon/jobs/job.h"
#include "daemon/scans/scan_memory.h"
#include "daemon/scans/source.h"
#include "daemon/scans/watch.h"

/* `state` is "active", unless what it holds gives way when the space is needed: then it says why. */
static json_t *make_holder(const char *role, const char *name, const struct client *client,
                           const char *state) {
    return json_pack("{ss ss so? ss s[] sI}", "role", role, "name", name, "client",
                     client ? json_integer(client->id) : NULL, "state", state, "scans", "bytes",
                     (json_int_t)0);
}

static void add_bytes(json_t *holder, int64_t bytes) {
    json_object_set_new(holder, "bytes", json_integer(message_integer(holder, "bytes") + bytes));
}

static void add_scan(json_t *holder, const struct scan *scan) {
    json_array_append_new(json_object_get(holder, "scans"), json_integer(scan->id));
    add_bytes(holder, scan_memory_bytes(scan));
}

static void keep_if_holding(json_t *holders, json_t *holder) {
    if (message_integer(holder, "bytes") > 0)
        json_array_append(holders, holder);
    json_decref(holder);
}

/* With no client, the scans whose opener has gone. */
static json_t *describe_sender(const struct server *server, const struct client *client) {
    json_t *holder = make_holder("sender", client ? client->name : "", client, client ? "active" : "away");
    for (const struct scan *scan = server->scans; scan; scan = scan->next)
        if (scan->producer == client && scan->state == SCAN_OPEN && !scan->is_copy)
            add_scan(holder, scan);
    return holder;
}

static json_t *describe_reader(const struct server *server, const struct client *client) {
    json_t *holder =
        make_holder("reader", client->name, client, client->rights == RIGHTS_ALL ? "active" : "read-only");
    for (const struct scan *scan = server->scans; scan; scan = scan->next) {
        bool holds = false;
        for (const struct job *job = server->jobs; job && scan->holds > 0; job = job->next) {
            const bool own = job->reader == client && job_uses(job, scan);
            if (own && job_is_stuck(server, job))
                json_object_set_new(holder, "state", json_string("stuck"));
            holds |= own;
        }
        if (holds)
            add_scan(holder, scan);
    }
    return holder;
}

static json_t *describe_watcher(const struct server *server, const struct watcher *watcher) {
    json_t *holder = make_holder("watcher", watcher_title(watcher), watcher->client,
                                 !watcher_is_present(server, watcher) ? "away"
                                 : watcher->read_only                 ? "read-only"
                                                                      : "active");
    for (const struct claim *claim = watcher->claims; claim; claim = claim->next)
        if (claim->scan)
            add_scan(holder, claim->scan);
    json_object_set_new(holder, "scans_lost", json_integer(watcher->lost));
    return holder;
}

static json_t *describe_source(const struct source *source) {
    json_t *holder = make_holder("source", source->name, NULL, "flats");
    for (int i = 0; i < STACK_COUNT; i++)
        add_bytes(holder, source->stacks[i] ? range_count(source->stacks[i]->extent) : 0);
    return holder;
}

json_t *holders_describe(const struct server *server) {
    json_t *holders = json_array();
    for (const struct client *client = server->clients; client; client = client->next) {
        keep_if_holding(holders, describe_sender(server, client));
        keep_if_holding(holders, describe_reader(server, client));
    }
    keep_if_holding(holders, describe_sender(server, NULL));
    for (const struct watcher *watcher = server->watchers; watcher; watcher = watcher->next)
        json_array_append_new(holders, describe_watcher(server, watcher));
    for (const struct source *source = server->sources; source; source = source->next)
        keep_if_holding(holders, describe_source(source));
    return holders;
}
