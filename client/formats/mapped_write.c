#include "client/formats/mapped_write.h"

#include <linux/magic.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/formats/file_io.h"

struct copy {
    uintptr_t start, count;
    sigjmp_buf escape;
};
static _Thread_local struct copy *volatile current;
static struct sigaction earlier_action;
static bool is_guarded;

static void on_bus_error(int number, siginfo_t *info, void *context) {
    (void)context;
    struct copy *copy = current;
    if (copy && (uintptr_t)info->si_addr - copy->start < copy->count)
        siglongjmp(copy->escape, 1);
    sigaction(number, &earlier_action, NULL);
    raise(number);
}

static void guard(void) {
    const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    is_guarded = sigaction(SIGBUS, &action, &earlier_action) == 0;
}

static bool try_copy(void *to, const void *from, int64_t count) {
    struct copy copy = {.start = (uintptr_t)to, .count = (uintptr_t)count};
    if (sigsetjmp(copy.escape, true)) {
        current = NULL;
        return false;
    }
    current = &copy;
    atomic_signal_fence(memory_order_seq_cst);
    memcpy(to, from, (size_t)count);
    atomic_signal_fence(memory_order_seq_cst);
    current = NULL;
    return true;
}

bool mapping_suits(int fd, int64_t bytes) {
    struct statfs system;
    struct stat file;
    return fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC && fstat(fd, &file) == 0 &&
           file.st_size >= bytes;
}

/* fallocate would spare the handler, but it gets all the pages on one thread, under the same lock. */
bool write_mapped(int fd, const void *bytes, int64_t count, int64_t offset) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard);
    const int64_t lead = offset % sysconf(_SC_PAGESIZE);
    const size_t length = (size_t)(lead + count);
    char *mapping =
        is_guarded ? mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset - lead) : MAP_FAILED;
    const bool copied = mapping != MAP_FAILED && try_copy(mapping + lead, bytes, count);
    if (mapping != MAP_FAILED)
        munmap(mapping, length);
    /* A plain write either mends what went wrong, or names it. */
    return copied || write_at(fd, bytes, count, offset);
}
