/* The pool: one shared segment, faulted in once and mapped by every worker. One part of it holds scans,
 * the other holds slices on their way to readers, so that neither can crowd out the other. */
#pragma once

#include "daemon/config.h"
#include "proto/extents.h"
#include "proto/segment.h"

struct pool {
    struct segment segment;
    struct extents scans, slices;
};

/* Call pool_close even after a failure. */
bool pool_open(struct pool *pool, const struct config *config, struct error *error);
void pool_close(struct pool *pool);
