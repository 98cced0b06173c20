#include "daemon/scans/pool.h"

#include <unistd.h>

/* Far more than there can be stacks, jobs with their angles, or slices that stalled connections hold on to.
 */
#define MOST_PARTS (1 << 20)

bool pool_open(struct pool *pool, const struct config *config, struct error *error) {
    const int64_t machine_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (config->memory > machine_bytes)
        return fail(error, STATUS_NO_MEMORY, "memory is %s, but the machine has %s",
                    bytes_text(config->memory).text, bytes_text(machine_bytes).text);
    const int64_t border = (config->memory - config->slice_memory) / (4 * KIB) * (4 * KIB);
    if (!extents_init(&pool->scans, (struct range){0, border}, MOST_PARTS) ||
        !extents_init(&pool->slices, (struct range){border, config->memory}, MOST_PARTS))
        return fail(error, STATUS_NO_MEMORY, "no memory for the pool's books");
    return segment_create(&pool->segment, "tomod-pool", config->memory, error) &&
           segment_populate(&pool->segment, error);
}

void pool_close(struct pool *pool) {
    segment_close(&pool->segment);
    extents_destroy(&pool->scans);
    extents_destroy(&pool->slices);
}
