#include "proto/extents.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

bool extents_init(struct extents *extents, struct range bytes, size_t most_parts) {
    *extents = (struct extents){.capacity = most_parts + 1, .first = bytes.first};
    extents->free = calloc(extents->capacity, sizeof *extents->free);
    if (!extents->free)
        return false;
    extents->size = range_count(bytes) / EXTENT_ALIGNMENT * EXTENT_ALIGNMENT;
    extents_give(extents, bytes.first, extents->size);
    return true;
}

void extents_destroy(struct extents *extents) {
    free(extents->free);
    extents->free = NULL;
}

static void remove_at(struct extents *extents, size_t i) {
    memmove(&extents->free[i], &extents->free[i + 1], (--extents->count - i) * sizeof *extents->free);
}

static int64_t take(struct extents *extents, int64_t bytes, bool from_top) {
    bytes = round_up(bytes, EXTENT_ALIGNMENT);
    for (size_t n = 0; n < extents->count; n++) {
        const size_t i = from_top ? extents->count - 1 - n : n;
        struct range *run = &extents->free[i];
        if (range_count(*run) < bytes)
            continue;
        const int64_t offset = from_top ? run->end - bytes : run->first;
        *run = from_top ? (struct range){run->first, offset} : (struct range){offset + bytes, run->end};
        if (range_count(*run) == 0)
            remove_at(extents, i);
        extents->free_bytes -= bytes;
        return offset;
    }
    return -1;
}

int64_t extents_take(struct extents *extents, int64_t bytes) {
    return take(extents, bytes, false);
}

int64_t extents_take_top(struct extents *extents, int64_t bytes) {
    return take(extents, bytes, true);
}

bool extents_take_at(struct extents *extents, struct range part) {
    for (size_t i = 0; i < extents->count; i++) {
        const struct range run = extents->free[i];
        if (!range_holds(run, part))
            continue;
        remove_at(extents, i);
        extents->free_bytes -= range_count(run);
        if (run.first < part.first)
            extents_give(extents, run.first, part.first - run.first);
        if (part.end < run.end)
            extents_give(extents, part.end, run.end - part.end);
        return true;
    }
    return false;
}

void extents_give(struct extents *extents, int64_t offset, int64_t bytes) {
    struct range run = {offset, offset + round_up(bytes, EXTENT_ALIGNMENT)};
    extents->free_bytes += range_count(run);
    size_t i = 0;
    while (i < extents->count && extents->free[i].end <= run.first)
        i++;
    assert(i == extents->count || extents->free[i].first >= run.end);
    if (i < extents->count && extents->free[i].first == run.end) {
        run.end = extents->free[i].end;
        remove_at(extents, i);
    }
    if (i > 0 && extents->free[i - 1].end == run.first) {
        extents->free[i - 1].end = run.end;
        return;
    }
    assert(extents->count < extents->capacity);
    memmove(&extents->free[i + 1], &extents->free[i], (extents->count++ - i) * sizeof *extents->free);
    extents->free[i] = run;
}

int64_t extents_largest(const struct extents *extents) {
    int64_t largest = 0;
    for (size_t i = 0; i < extents->count; i++)
        largest = max64(largest, range_count(extents->free[i]));
    return largest;
}

int64_t extents_free_before(const struct extents *extents, int64_t offset) {
    int64_t bytes = 0;
    for (size_t i = 0; i < extents->count && extents->free[i].first < offset; i++)
        bytes += min64(offset, extents->free[i].end) - extents->free[i].first;
    return bytes;
}
