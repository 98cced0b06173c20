/* Who gives way to a new scan, and in which order. */
#pragma once

#include "daemon/scans/scan.h"

/* What it costs when something gives way. The cheapest go first, and among those the oldest. */
enum cost {
    COST_NOTHING, /* an ended scan that nobody needs */
    COST_LOOKS,   /* a read-only key's jobs fail or its watcher loses the scan, or a view loses its centre */
    COST_JOBS,    /* those of a stuck reader fail */
    COST_LOSS,    /* a watcher that is away never has the scan */
    COST_FLATS,   /* that a source kept */
    COST_TOO_HIGH
};

/* A new scan's need. */
struct demand {
    struct stack_shape shapes[STACK_COUNT]; /* with no frames where it needs none */
    const struct client *client;            /* whose own jobs do not give way; may be NULL */
};

int64_t demand_bytes(const struct demand *demand);
enum cost eviction_cost(const struct server *server, const struct scan *scan, const struct client *client);

/* Whether there would be room at no more than that cost. Changes nothing. */
bool eviction_would_help(struct server *server, const struct demand *demand, enum area area, enum cost most,
                         struct error *error);
/* Makes that room, and adds the scans that gave way to `evicted`. Fails with STATUS_AGAIN if jobs must stop
 * first. */
bool eviction_make_room(struct server *server, const struct demand *demand, enum area area, enum cost most,
                        json_t *evicted, struct error *error);
