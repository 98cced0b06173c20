#include "daemon/scans/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "daemon/log.h"

/* Far more than there can be stacks, jobs with their angles, or slices that stalled connections hold on to.
 */
#define MOST_PARTS (1 << 20)
/* Left free beside a pool in a file, for the state's records. */
#define RECORD_BYTES MIB

static int64_t free_bytes_at(int fd) {
    struct statfs system;
    /* A file system that has no limit states no size. */
    return fstatfs(fd, &system) != 0 || system.f_blocks == 0 ? INT64_MAX / 2
                                                             : (int64_t)system.f_bavail * system.f_bsize;
}

static int64_t stored_bytes_of(int fd) {
    struct stat file;
    return fstat(fd, &file) == 0 ? 512 * (int64_t)file.st_blocks : 0;
}

int64_t pool_disk_bytes(const struct pool *pool) {
    return free_bytes_at(pool->spool_fd);
}

int64_t pool_border(const struct config *config) {
    return (config->memory - config->slice_memory) / (4 * KIB) * (4 * KIB);
}

/* A page that the file system could not give later would end the daemon, so it must give them all now. */
static bool map_file(struct pool *pool, const struct config *config, int fd, int64_t room_bytes,
                     struct error *error) {
    const int64_t bytes = round_up(config->memory, getpagesize());
    const int64_t available = free_bytes_at(fd) + stored_bytes_of(fd);
    struct statfs system;
    pool->is_on_disk = fstatfs(fd, &system) != 0 || system.f_type != TMPFS_MAGIC;
    if (available < bytes + RECORD_BYTES || ftruncate(fd, bytes) != 0) {
        if (available < bytes + RECORD_BYTES)
            error_set(error, STATUS_NO_MEMORY,
                      "memory is %s, but the file system of the state, %s, has room for %s: enlarge that, "
                      "choose another such as /dev/shm, or lower memory",
                      bytes_text(bytes).text, config->state,
                      bytes_text(max64(0, available - RECORD_BYTES)).text);
        else
            error_set(error, STATUS_SYSTEM, "cannot make a pool of %s in %s: %m", bytes_text(bytes).text,
                      config->state);
        close(fd);
        return false;
    }
    if (pool->is_on_disk)
        log_line(LOG_WARNING, "the state, %s, is not on a tmpfs: scans will go at the speed of its disk",
                 config->state);
    if (!segment_map_file(&pool->segment, fd, room_bytes, error) ||
        (!pool->is_on_disk && !segment_populate(&pool->segment, error)))
        return false;
    const int failure = stored_bytes_of(fd) < bytes ? posix_fallocate(fd, 0, bytes) : 0;
    return !failure || fail(error, STATUS_NO_MEMORY, "cannot reserve %s in %s: %s", bytes_text(bytes).text,
                            config->state, strerror(failure));
}

static bool map_memory(struct pool *pool, const struct config *config, int64_t room_bytes,
                       struct error *error) {
    const int fd = segment_make_memory("tomod-pool", config->memory, error);
    return fd >= 0 && segment_map_file(&pool->segment, fd, room_bytes, error) &&
           segment_populate(&pool->segment, error);
}

/* A spool that is longer than its limit may hold scans there, so it keeps that length for now. */
static int64_t spool_bytes(const struct config *config, int fd) {
    const int64_t limit = config->spool_limit > 0
                              ? config->spool_limit
                              : min64(free_bytes_at(fd) + stored_bytes_of(fd), 16 * KIB * GIB) / 10 * 9;
    return max64(max64(limit, lseek(fd, 0, SEEK_END)), EXTENT_ALIGNMENT);
}

bool pool_open(struct pool *pool, const struct config *config, int fd, int spool_fd, struct error *error) {
    const int64_t machine_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const int64_t border = pool_border(config), behind = spool_fd >= 0 ? spool_bytes(config, spool_fd) : 0;
    pool->spool_fd = spool_fd;
    pool->spool_start = round_up(config->memory, getpagesize());
    pool->untrimmed = (struct range){pool->spool_start, pool->spool_start + behind};
    if (config->memory > machine_bytes)
        return fail(error, STATUS_NO_MEMORY, "memory is %s, but the machine has %s",
                    bytes_text(config->memory).text, bytes_text(machine_bytes).text);
    if (!extents_init(&pool->scans, (struct range){0, border}, MOST_PARTS) ||
        !extents_init(&pool->slices, (struct range){border, config->memory}, MOST_PARTS) ||
        (behind > 0 && !extents_init(&pool->spool, pool->untrimmed, MOST_PARTS)))
        return fail(error, STATUS_NO_MEMORY, "no memory for the pool's books");
    return (fd >= 0 ? map_file(pool, config, fd, behind, error) : map_memory(pool, config, behind, error)) &&
           (behind == 0 || segment_map_behind(&pool->segment, spool_fd, error));
}

void pool_close(struct pool *pool) {
    segment_close(&pool->segment);
    if (pool->spool.size > 0)
        close(pool->spool_fd);
    extents_destroy(&pool->scans);
    extents_destroy(&pool->slices);
    extents_destroy(&pool->spool);
}

enum area pool_area_of(const struct pool *pool, int64_t offset) {
    return offset >= pool->spool_start ? AREA_SPOOL : AREA_MEMORY;
}

struct extents *pool_extents(struct pool *pool, enum area area) {
    return area == AREA_SPOOL ? &pool->spool : &pool->scans;
}

int64_t pool_take(struct pool *pool, enum area area, int64_t bytes, bool long_lived, struct error *error) {
    const int64_t offset = (long_lived && area == AREA_MEMORY ? extents_take_top : extents_take)(
        pool_extents(pool, area), bytes);
    const int failure = offset >= 0 && area == AREA_SPOOL
                            ? posix_fallocate(pool->spool_fd, offset - pool->spool_start, bytes)
                            : 0;
    if (offset < 0) {
        error_set(error, STATUS_NO_MEMORY, "%s find no place in the %s", bytes_text(bytes).text,
                  area == AREA_SPOOL ? "spool" : "pool");
    } else if (failure) {
        error_set(error, STATUS_NO_MEMORY, "the spool's disk cannot take %s more: %s", bytes_text(bytes).text,
                  strerror(failure));
        pool_give(pool, (struct range){offset, offset + bytes});
    }
    return failure ? -1 : offset;
}

void pool_give(struct pool *pool, struct range extent) {
    const enum area area = pool_area_of(pool, extent.first);
    if (range_count(extent) == 0)
        return;
    extents_give(pool_extents(pool, area), extent.first, range_count(extent));
    if (area == AREA_SPOOL)
        pool->untrimmed = range_span(pool->untrimmed, extent);
}

/* From the end down, so that the file can shrink. One that cannot have holes keeps the rest for later scans.
 */
void pool_trim(struct pool *pool, int64_t most_bytes) {
    struct range *left = &pool->untrimmed;
    if (range_count(*left) <= 0)
        return;
    const int64_t end = pool->spool_start + lseek(pool->spool_fd, 0, SEEK_END);
    for (size_t i = pool->spool.count; i-- > 0;) {
        const struct range run = pool->spool.free[i];
        const bool is_last = run.end >= end;
        const int64_t last = is_last ? end : min64(run.end, left->end);
        const int64_t first = max64(is_last ? run.first : max64(run.first, left->first), last - most_bytes);
        if (first >= last)
            continue;
        if (!is_last)
            fallocate(pool->spool_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, first - pool->spool_start,
                      last - first);
        else if (ftruncate(pool->spool_fd, first - pool->spool_start) != 0)
            continue;
        if ((most_bytes -= last - first) == 0) {
            *left = (struct range){min64(left->first, run.first), first};
            return;
        }
    }
    *left = (struct range){0, 0};
}
