#include "daemon/scans/watch.h"

#include <inttypes.h>
#include <stdlib.h>

/* Of one watcher. Earlier losses are only counted. */
#define MOST_NAMED_LOSSES 1000

struct watcher *watcher_create(struct server *server) {
    struct watcher *watcher = allocate(sizeof *watcher);
    watcher->left_at = server->now;
    watcher->changed = true;
    LIST_APPEND(server->watchers, watcher);
    return watcher;
}

void watcher_free(struct server *server, struct watcher *watcher) {
    struct watcher **at = &server->watchers;
    while (*at != watcher)
        at = &(*at)->next;
    *at = watcher->next;
    while (watcher->claims)
        claim_release(watcher, &watcher->claims);
    server->watchers_changed |= watcher->name[0] != 0;
    free(watcher);
}

struct watcher *watcher_of(const struct server *server, const struct client *client) {
    struct watcher *watcher = server->watchers;
    while (watcher && watcher->client != client)
        watcher = watcher->next;
    return watcher;
}

const char *watcher_title(const struct watcher *watcher) {
    return watcher->name[0] || !watcher->client ? watcher->name : watcher->client->name;
}

/* Whatever timeout_s it has asked for. */
bool watcher_is_present(const struct server *server, const struct watcher *watcher) {
    const struct client *client = watcher->client;
    return client && client->links[0].route.size > 0 &&
           server->now - client->heard_at <= server->config.client_timeout_s;
}

void watcher_leave(struct server *server, const struct client *client) {
    struct watcher *watcher = watcher_of(server, client);
    if (watcher && watcher->name[0]) {
        watcher->client = NULL;
        watcher->left_at = server->now;
        watcher->changed = true;
    } else if (watcher) {
        watcher_free(server, watcher);
    }
}

struct claim *claim_add(struct watcher *watcher, int64_t id, const char *name, struct scan *scan) {
    struct claim *claim = allocate(sizeof *claim);
    *claim = (struct claim){.id = id, .scan = scan};
    snprintf(claim->name, sizeof claim->name, "%s", name);
    if (scan) {
        scan->claims++;
        scan->was_claimed = true;
    }
    watcher->changed = true;
    LIST_APPEND(watcher->claims, claim);
    return claim;
}

void claim_release(struct watcher *watcher, struct claim **at) {
    struct claim *claim = *at;
    *at = claim->next;
    if (claim->scan)
        claim->scan->claims--;
    watcher->changed = true;
    free(claim);
}

struct claim **claim_find(struct watcher *watcher, int64_t id) {
    for (struct claim **at = watcher ? &watcher->claims : NULL; at && *at; at = &(*at)->next)
        if ((*at)->id == id)
            return at;
    return NULL;
}

bool claim_is_firm(const struct server *server, const struct watcher *watcher, const struct claim *claim) {
    return claim->scan && !claim->put_off && !watcher->read_only &&
           (watcher_is_present(server, watcher) || server->now < watcher->awaited_until);
}

void claim_lose(struct server *server, struct watcher *watcher, struct claim *claim, const char *cause) {
    error_set(&claim->loss, STATUS_ABORTED, "scan %" PRId64 " is lost: %s", claim->id, cause);
    log_line(LOG_WARNING, "scan %" PRId64 " '%s' is lost to the watcher '%s': %s", claim->id, claim->name,
             watcher_title(watcher), cause);
    watcher->lost++;
    server->scans_lost++;
}

void watcher_consider(struct watcher *watcher, struct scan *scan) {
    if (scan->kind == SCAN_HELD && scan_is_acquisition(scan))
        claim_add(watcher, scan->id, scan->name, scan);
    watcher->newest_scan = max64(watcher->newest_scan, scan->id);
}

void watchers_claim(struct server *server, struct scan *scan) {
    for (struct watcher *watcher = server->watchers; watcher; watcher = watcher->next)
        watcher_consider(watcher, scan);
}

void watchers_tell(struct server *server, const struct scan *scan) {
    for (struct watcher *watcher = server->watchers; watcher; watcher = watcher->next)
        if (watcher->client && claim_find(watcher, scan->id))
            client_tell(watcher->client,
                        json_pack("{ss sI}", "type", "scan_over", "scan", (json_int_t)scan->id));
}

static void forget_oldest_loss(struct watcher *watcher) {
    struct claim **oldest = NULL;
    int count = 0;
    for (struct claim **at = &watcher->claims; *at; at = &(*at)->next)
        if (!(*at)->scan && count++ == 0)
            oldest = at;
    if (count > MOST_NAMED_LOSSES)
        claim_release(watcher, oldest);
}

void watchers_let_go(struct server *server, struct scan *scan, const char *cause) {
    for (struct watcher *watcher = server->watchers; watcher && scan->claims > 0; watcher = watcher->next) {
        struct claim **at = claim_find(watcher, scan->id), *claim = at ? *at : NULL;
        if (!claim)
            continue;
        if (scan->state == SCAN_ABORTED)
            claim->loss = scan->abort_reason;
        else
            claim_lose(server, watcher, claim, cause);
        if (scan->was_deleted)
            claim->loss.status = STATUS_NOT_FOUND;
        claim->scan = NULL;
        scan->claims--;
        watcher->changed = true;
        forget_oldest_loss(watcher);
    }
}

bool watchers_recall(const struct server *server, int64_t id, struct error *error) {
    for (struct watcher *watcher = server->watchers; watcher; watcher = watcher->next) {
        struct claim **at = watcher->client ? claim_find(watcher, id) : NULL;
        if (at && !(*at)->scan) {
            *error = (*at)->loss;
            return true;
        }
    }
    return false;
}

void watchers_advance(struct server *server) {
    for (struct watcher *watcher = server->watchers, *next; watcher; watcher = next) {
        next = watcher->next;
        if (!watcher->client && server->now - watcher->left_at > watcher->keep_s) {
            log_line(LOG_NOTICE, "forgetting the watcher '%s', which has been away for %g s", watcher->name,
                     watcher->keep_s);
            watcher_free(server, watcher);
        }
    }
}
