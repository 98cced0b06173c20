/* Hands out parts of a stretch of bytes: the daemon's pool, or a client's input ring. */
#pragma once

#include "proto/basics.h"

/* Every part begins on a multiple of this, and its size is rounded up to one. */
#define EXTENT_ALIGNMENT 256

struct extents {
    struct range *free; /* ascending, never touching */
    size_t count, capacity;
    int64_t first, size, free_bytes;
};

/* `most_parts` bounds how many parts are out at once, so that giving one back never allocates. */
bool extents_init(struct extents *extents, struct range bytes, size_t most_parts);
void extents_destroy(struct extents *extents);

/* Return the part's offset, or -1. Long-lived small parts come from the top, to keep the rest whole. */
int64_t extents_take(struct extents *extents, int64_t bytes);
int64_t extents_take_top(struct extents *extents, int64_t bytes);
/* False unless all of that part is free. */
bool extents_take_at(struct extents *extents, struct range part);
/* Any aligned piece of a part may be given back by itself. */
void extents_give(struct extents *extents, int64_t offset, int64_t bytes);

int64_t extents_largest(const struct extents *extents);
int64_t extents_free_before(const struct extents *extents, int64_t offset);
