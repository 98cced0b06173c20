/* A job on a ring scan works on a copy of some of its frames: a held scan that ends when they are copied. */
#ifndef DAEMON_SNAPSHOT_H
#define DAEMON_SNAPSHOT_H

#include "daemon/scan.h"

/* Takes the absolute `frames` out of `settings`. The copy is deleted when its jobs have finished with it. */
struct scan *snapshot_begin(struct server *server, struct scan *ring, json_t *settings, struct error *error);

#endif
