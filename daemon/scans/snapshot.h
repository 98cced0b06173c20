/* A job on a rolling scan works on a copy of some of its frames: a held scan that ends when they are copied.
 */
#pragma once

#include "daemon/scans/scan.h"

/* Takes the absolute `frames` out of `settings`. The copy is deleted when its jobs have finished with it. */
struct scan *snapshot_begin(struct server *server, struct scan *rolling, json_t *settings,
                            struct error *error);
