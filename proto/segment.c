#include "proto/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "proto/fields.h"

#define HUGE_PAGE (2 * MIB)
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* since Linux 6.1 */
#endif

/* Only a mapping that begins on a huge page's border can use them. */
static void *map_aligned(int fd, size_t bytes, int64_t room_bytes) {
    const size_t whole = (size_t)round_up((int64_t)bytes + room_bytes, getpagesize());
    char *room = mmap(NULL, whole + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return room;
    const size_t before = -(uintptr_t)room % HUGE_PAGE;
    munmap(room, before);
    munmap(room + before + whole, HUGE_PAGE - before);
    void *base = mmap(room + before, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    if (base == MAP_FAILED)
        munmap(room + before, whole);
    return base;
}

int segment_make_memory(const char *name, int64_t bytes, struct error *error) {
    const int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, round_up(bytes, getpagesize())) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return fd;
    error_set(error, STATUS_SYSTEM, "cannot make %s of shared memory: %m", bytes_text(bytes).text);
    if (fd >= 0)
        close(fd);
    return -1;
}

bool segment_create(struct segment *segment, const char *name, int64_t bytes, struct error *error) {
    *segment = (struct segment){.fd = -1};
    const int fd = segment_make_memory(name, bytes, error);
    return fd >= 0 && segment_map(segment, fd, error);
}

bool segment_map(struct segment *segment, int fd, struct error *error) {
    *segment = (struct segment){.fd = -1};
    const int needed = F_SEAL_SHRINK | F_SEAL_SEAL, seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    if (seals < 0 || (seals & needed) != needed || fstatfs(fd, &system) != 0 ||
        system.f_type != TMPFS_MAGIC) {
        close(fd);
        return fail(error, STATUS_INVALID, "a ring must be a memfd with F_SEAL_SHRINK and F_SEAL_SEAL");
    }
    return segment_map_file(segment, fd, 0, error);
}

bool segment_map_file(struct segment *segment, int fd, int64_t room_bytes, struct error *error) {
    struct stat file = {0};
    *segment = (struct segment){.fd = -1};
    void *base = fstat(fd, &file) == 0 ? map_aligned(fd, (size_t)file.st_size, room_bytes) : MAP_FAILED;
    if (base == MAP_FAILED) {
        error_set(error, STATUS_NO_MEMORY, "cannot map %s of shared memory: %m",
                  bytes_text(file.st_size).text);
        close(fd);
        return false;
    }
    madvise(base, (size_t)file.st_size, MADV_HUGEPAGE); /* a hint that the system may not allow */
    *segment = (struct segment){fd, base, file.st_size, room_bytes};
    return true;
}

bool segment_map_behind(const struct segment *segment, int fd, struct error *error) {
    return mmap(segment->base + segment->bytes, (size_t)segment->room_bytes, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED ||
           fail(error, STATUS_SYSTEM, "cannot map %s of the spool: %m", bytes_text(segment->room_bytes).text);
}

struct stretch {
    char *base;
    int64_t bytes;
    int failure;
};

/* Huge pages are quicker to get, pin and copy to, but most systems give them to shared memory only when asked
 * like this. It needs one small page to be there. After a refusal, further searches would only take time. */
static void gather_huge_pages(const struct stretch *stretch) {
    for (int64_t at = 0; at + HUGE_PAGE <= stretch->bytes; at += HUGE_PAGE)
        if (madvise(stretch->base + at, 1, MADV_POPULATE_WRITE) != 0 ||
            (madvise(stretch->base + at, HUGE_PAGE, MADV_COLLAPSE) != 0 && errno != EAGAIN))
            return;
}

static void *populate(void *argument) {
    struct stretch *stretch = argument;
    gather_huge_pages(stretch);
    /* Small steps, since each holds up the process's other changes to its mappings. */
    for (int64_t at = 0; at < stretch->bytes && !stretch->failure; at += 8 * MIB)
        if (madvise(stretch->base + at, (size_t)min64(8 * MIB, stretch->bytes - at), MADV_POPULATE_WRITE) !=
            0)
            stretch->failure = errno;
    return NULL;
}

bool segment_populate(const struct segment *segment, struct error *error) {
    enum { MOST_THREADS = 8 };
    struct stretch stretches[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    bool started[MOST_THREADS];
    const int64_t step = round_up(divide_up(segment->bytes, MOST_THREADS), 32 * MIB);
    const int count = (int)divide_up(segment->bytes, step);
    for (int i = 0; i < count; i++) {
        stretches[i] = (struct stretch){segment->base + i * step, min64(step, segment->bytes - i * step), 0};
        started[i] = i + 1 < count && pthread_create(&threads[i], NULL, populate, &stretches[i]) == 0;
        if (!started[i])
            populate(&stretches[i]);
    }
    int failure = 0;
    for (int i = 0; i < count; i++) {
        if (started[i])
            pthread_join(threads[i], NULL);
        failure = failure ? failure : stretches[i].failure;
    }
    /* Kernels before 5.14 do not know the advice; there, pages come when they are first touched. */
    return !failure || failure == EINVAL ||
           fail(error, STATUS_NO_MEMORY, "cannot get %s of memory: %s", bytes_text(segment->bytes).text,
                strerror(failure));
}

void segment_close(struct segment *segment) {
    if (!segment->base)
        return;
    munmap(segment->base, (size_t)(segment->bytes + segment->room_bytes));
    close(segment->fd);
    *segment = (struct segment){.fd = -1};
}

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t packet_send(int socket, const void *bytes, size_t size, int fd) {
    union descriptor_space space = {.bytes = {0}};
    struct iovec part = {(void *)bytes, size};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        packet.msg_control = &space;
        packet.msg_controllen = sizeof space;
        space.header.cmsg_len = CMSG_LEN(sizeof fd);
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), &fd, sizeof fd);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL));
}

ssize_t packet_receive(int socket, void *bytes, size_t size, int *fd) {
    union descriptor_space space = {.bytes = {0}};
    struct iovec part = {bytes, size};
    /* Room for exactly one descriptor: the kernel closes any more that were sent. */
    struct msghdr packet = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = CMSG_LEN(sizeof *fd)};
    const ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
    *fd = -1;
    if (received >= 0 && packet.msg_controllen >= CMSG_LEN(sizeof *fd) &&
        space.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&space.header), sizeof *fd);
    return received;
}
