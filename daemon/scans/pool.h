/* The pool: one shared segment, faulted in once and mapped by every worker. One part of it holds scans,
 * the other holds slices on their way to readers, so that neither can crowd out the other.
 *
 * The spool is a file on a disk that is mapped just behind it. So an offset into the pool may lie in the
 * spool, and workers read a scan there as they read any other. */
#pragma once

#include "daemon/config.h"
#include "proto/extents.h"
#include "proto/segment.h"

enum area { AREA_MEMORY, AREA_SPOOL };

struct pool {
    struct segment segment;
    struct extents scans, slices;
    bool is_on_disk;

    struct extents spool; /* has no size if there is none */
    int spool_fd;
    int64_t spool_start;
    struct range untrimmed; /* of the spool: what is free of this may still take up the disk */
};

/* The pool lies in `fd` and the spool in `spool_fd`, unless they are -1. It takes them over.
 * Call pool_close even after a failure. */
bool pool_open(struct pool *pool, const struct config *config, int fd, int spool_fd, struct error *error);
void pool_close(struct pool *pool);
/* Where its part for scans ends. */
int64_t pool_border(const struct config *config);

enum area pool_area_of(const struct pool *pool, int64_t offset);
struct extents *pool_extents(struct pool *pool, enum area area);
/* Room for a scan: its offset, or -1. In the spool, the disk has promised it. */
int64_t pool_take(struct pool *pool, enum area area, int64_t bytes, bool long_lived, struct error *error);
void pool_give(struct pool *pool, struct range extent);

/* Gives the disk back up to this much of what is free in the spool. */
void pool_trim(struct pool *pool, int64_t most_bytes);
/* What the spool's disk has left. */
int64_t pool_disk_bytes(const struct pool *pool);
