#include "daemon/jobs/slice_memory.h"

#include <stdlib.h>
#include <string.h>

static int64_t end_of_lent(const struct pool *pool) {
    return pool->slices.first + pool->slices.size / 2;
}

int64_t slice_memory_lendable(const struct pool *pool) {
    return extents_free_before(&pool->slices, end_of_lent(pool));
}

int64_t slice_memory_passable(const struct pool *pool, int64_t bytes, bool last_long) {
    const int64_t largest = extents_largest(&pool->slices), size = pool->slices.size;
    if (!last_long || largest < bytes)
        return largest / bytes;
    return max64(largest >= size / 2, (largest - size / 4) / bytes);
}

int64_t slice_memory_unsent(const struct client *client) {
    int64_t bytes = 0;
    for (int i = 0; i < MAX_LINKS; i++)
        bytes += client->links[i].pixel_bytes;
    return bytes;
}

bool slice_place_lend(struct slice_place *place, struct pool *pool, int64_t bytes) {
    const int64_t offset = extents_take(&pool->slices, bytes);
    *place = (struct slice_place){.offset = offset, .bytes = offset >= 0 ? bytes : 0, .is_lent = true};
    if (offset < 0 || offset + round_up(bytes, EXTENT_ALIGNMENT) > end_of_lent(pool))
        slice_place_free(place, pool);
    return place->bytes > 0;
}

bool slice_place_pass(struct slice_place *place, struct pool *pool, int64_t bytes) {
    const int64_t offset = extents_take_top(&pool->slices, bytes);
    *place = (struct slice_place){.offset = offset, .bytes = offset >= 0 ? bytes : 0};
    return offset >= 0;
}

const char *slice_place_pixels(struct slice_place *place, struct pool *pool) {
    const char *in_pool = pool->segment.base + place->offset;
    /* Without memory for a copy, it is better sent from the pool than not at all. */
    if (!place->is_lent && !place->copy && (place->copy = malloc((size_t)place->bytes))) {
        memcpy(place->copy, in_pool, (size_t)place->bytes);
        extents_give(&pool->slices, place->offset, place->bytes);
    }
    return place->copy ? place->copy : in_pool;
}

void slice_place_free(struct slice_place *place, struct pool *pool) {
    if (place->bytes > 0 && !place->copy)
        extents_give(&pool->slices, place->offset, place->bytes);
    free(place->copy);
    *place = (struct slice_place){0};
}
