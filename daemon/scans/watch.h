/* Watchers, such as `tomoctl save`: clients that want every held scan once it has ended. A scan does not give
 * way until each of its watchers has released it, so one that lags loses none. */
#pragma once

#include "daemon/scans/scan.h"

/* A scan that a watcher has not yet released. */
struct claim {
    struct claim *next;
    struct scan *scan;
    bool handed_out;
};

void watchers_claim(struct server *server, struct scan *scan);
/* The scan has ended, or was aborted. */
void watchers_tell(struct server *server, const struct scan *scan);
void watcher_release_all(struct client *client);
