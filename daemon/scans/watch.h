/* Watchers, such as `tomoctl save`, want every held scan once it has ended, and have a claim on each until
 * they release it. A watcher that has a name outlasts its session.
 *
 * A claim is firm while its watcher is there and may write: the scan then does not give way, so a watcher
 * that lags loses none. Any other claim lasts until the space is needed. */
#pragma once

#include "daemon/scans/scan.h"

#define MAX_WATCHER_NAME 4095

struct claim {
    struct claim *next;
    int64_t id;
    char name[MAX_NAME_BYTES + 1];
    struct scan *scan; /* NULL once it is gone; the claim stays until its watcher has heard of that */
    struct error loss;
    bool handed_out, put_off; /* in this session */
    bool handed_out_before;
};

struct watcher {
    struct watcher *next;
    char name[MAX_WATCHER_NAME + 1], key[KEY_LENGTH + 1];
    struct client *client; /* NULL while it is away */
    bool read_only;
    double keep_s, left_at;
    double awaited_until; /* its claims are firm until then, since it was there when the last daemon ended */
    struct claim *claims; /* oldest first */
    int64_t first_scan, newest_scan; /* it has considered those from the one to the other */
    int64_t lost;
    bool changed; /* since it was stored */
};

struct watcher *watcher_create(struct server *server);
void watcher_free(struct server *server, struct watcher *watcher);
struct watcher *watcher_of(const struct server *server, const struct client *client);
/* What people know it by. */
const char *watcher_title(const struct watcher *watcher);
bool watcher_is_present(const struct server *server, const struct watcher *watcher);
/* Its session is over. */
void watcher_leave(struct server *server, const struct client *client);

/* `scan` is NULL for one that is gone. */
struct claim *claim_add(struct watcher *watcher, int64_t id, const char *name, struct scan *scan);
void claim_release(struct watcher *watcher, struct claim **at);
/* NULL, or points at it. */
struct claim **claim_find(struct watcher *watcher, int64_t id);
bool claim_is_firm(const struct server *server, const struct watcher *watcher, const struct claim *claim);
/* Logs and counts that the watcher will never have the scan. */
void claim_lose(struct server *server, struct watcher *watcher, struct claim *claim, const char *cause);

/* Claims it, if it is of a kind that is watched. */
void watcher_consider(struct watcher *watcher, struct scan *scan);
void watchers_claim(struct server *server, struct scan *scan);
/* The scan has ended, or was aborted. */
void watchers_tell(struct server *server, const struct scan *scan);
/* The scan is about to be freed. Unless it was aborted, that is a loss. */
void watchers_let_go(struct server *server, struct scan *scan, const char *cause);
/* Whether a watcher has yet to hear why that scan is gone. `error` then says it. */
bool watchers_recall(const struct server *server, int64_t id, struct error *error);

/* Forgets those that have been away for their keep_s. */
void watchers_advance(struct server *server);
