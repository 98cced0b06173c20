/* Keeps room in the pool for the next scan, by moving scans that await their watchers to the spool. */
#pragma once

#include "daemon/scans/copier.h"

struct demand;

struct spool {
    struct copier copier;                   /* of its own, so that a slow disk delays no chunk for the pool */
    struct stack_shape wanted[STACK_COUNT]; /* by the latest new scan, and so probably by the next */
    struct move *move;                      /* one at a time */
    double next_look_at;
    int64_t scans_moved;
};

/* Notes what a new scan needs of the pool. */
void spool_expect(struct server *server, const struct demand *demand);
/* Whether a scan is moving there, or could start to. */
bool spool_will_make_room(struct server *server);

/* Before live_advance: a stack changes its place only between two pictures. */
void spool_advance(struct server *server);
bool spool_is_busy(const struct server *server);
/* After its copier has stopped. */
void spool_close(struct server *server);
