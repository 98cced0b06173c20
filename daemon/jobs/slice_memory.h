/* The pool's part for slices and pictures. A reader may keep what it is sent for as long as it likes, and
 * ZeroMQ cannot be made to let go. So only the lower half is ever lent to readers. The rest is for passing
 * through: what a device has made there is copied to the heap at once. */
#pragma once

#include "daemon/clients/client.h"

/* Of a client's slices on the heap, unless one slice is larger. */
#define MOST_COPIED_BYTES (64 * MIB)

struct slice_place {
    int64_t offset, bytes; /* it has no bytes while there is none */
    bool is_lent;
    char *copy; /* once it has left the pool */
};

int64_t slice_memory_lendable(const struct pool *pool);
/* How many places of this size there are to pass through. Those that last for long leave some to the rest. */
int64_t slice_memory_passable(const struct pool *pool, int64_t bytes, bool last_long);
/* The pixels that wait for the client's connections to have room. */
int64_t slice_memory_unsent(const struct client *client);

/* False if there is no room. */
bool slice_place_lend(struct slice_place *place, struct pool *pool, int64_t bytes);
bool slice_place_pass(struct slice_place *place, struct pool *pool, int64_t bytes);
/* Once the device has written it: the pixels, which last until it is freed. */
const char *slice_place_pixels(struct slice_place *place, struct pool *pool);
void slice_place_free(struct slice_place *place, struct pool *pool);
