#include "daemon/state/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/log.h"

#define HEADING "tomod-state "
#define DRAFT "draft"
#define MOST_RECORD_BYTES (256 * MIB)
#define LOCK_PAUSE_US 5000

int folder_open(const char *path, bool private, struct error *error) {
    struct stat folder;
    const int fd =
        mkdir(path, S_IRWXU) == 0 || errno == EEXIST ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0 || fstat(fd, &folder) != 0)
        error_set(error, STATUS_SYSTEM, "cannot use the folder %s: %m", path);
    else if (private && (folder.st_uid != geteuid() || folder.st_mode & S_ISVTX))
        error_set(error, STATUS_DENIED,
                  "the state needs a folder of the daemon's own, but %s is shared or another user's", path);
    else if (private && fchmod(fd, S_IRWXU) != 0)
        error_set(error, STATUS_SYSTEM, "cannot make the folder %s private: %m", path);
    else
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

void set_aside(int folder, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "damaged/%s.%.0f", name, 1e3 * now_s());
    mkdirat(folder, "damaged", S_IRWXU);
    if (renameat(folder, name, folder, path) != 0)
        unlinkat(folder, name, 0);
}

int private_file_open(int folder, const char *folder_path, const char *name, struct error *error) {
    struct stat file;
    if (fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        (!S_ISREG(file.st_mode) || file.st_uid != geteuid())) {
        log_line(LOG_ERR, "%s/%s is not a file of the daemon's, and is set aside", folder_path, name);
        set_aside(folder, name);
    }
    const int fd = openat(folder, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd >= 0 && fchmod(fd, S_IRUSR | S_IWUSR) == 0)
        return fd;
    error_set(error, STATUS_SYSTEM, "cannot open %s/%s: %m", folder_path, name);
    if (fd >= 0)
        close(fd);
    return -1;
}

bool lock_within(int fd, double seconds) {
    for (const double until = now_s() + seconds; flock(fd, LOCK_EX | LOCK_NB) != 0; usleep(LOCK_PAUSE_US))
        if (errno != EWOULDBLOCK || now_s() > until)
            return errno != EWOULDBLOCK; /* a file system without locks must do without */
    return true;
}

/* FNV-1a. */
uint64_t checksum_add(uint64_t sum, const void *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sum = (sum ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return sum;
}

bool record_file_write(int folder, const char *name, json_t *body, struct error *error) {
    char *text = json_dumps(body, JSON_COMPACT);
    json_decref(body);
    if (!text)
        return fail(error, STATUS_NO_MEMORY, "cannot write %s: out of memory", name);
    const int fd =
        openat(folder, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    const bool ok = (fd >= 0 &&
                     dprintf(fd, HEADING "%d %016" PRIx64 "\n%s", STATE_VERSION,
                             checksum_add(CHECKSUM_START, text, (int64_t)strlen(text)), text) > 0 &&
                     renameat(folder, DRAFT, folder, name) == 0) ||
                    fail(error, STATUS_SYSTEM, "cannot write %s: %m", name);
    if (fd >= 0)
        close(fd);
    free(text);
    return ok;
}

static json_t *parse(const char *text, int64_t size, struct error *error) {
    char *rest;
    const long version =
        strncmp(text, HEADING, strlen(HEADING)) == 0 ? strtol(text + strlen(HEADING), &rest, 10) : 0;
    if (version != STATE_VERSION) {
        error_set(error, STATUS_UNSUPPORTED,
                  version > STATE_VERSION ? "a later release wrote it" : "it is no record");
        return NULL;
    }
    const uint64_t stated = strtoull(rest, &rest, 16);
    const int64_t count = text + size - rest - 1;
    json_t *body = *rest == '\n' && stated == checksum_add(CHECKSUM_START, rest + 1, count)
                       ? json_loadb(rest + 1, (size_t)count, 0, NULL)
                       : NULL;
    if (!body)
        error_set(error, STATUS_INVALID, "its checksum is wrong");
    return body;
}

json_t *record_file_read(int folder, const char *name, struct error *error) {
    struct stat file;
    json_t *body = NULL;
    const int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        error_set(error, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_SYSTEM, "%m");
        return NULL;
    }
    const int64_t size = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size <= MOST_RECORD_BYTES
                             ? file.st_size
                             : 0;
    char *text = allocate((size_t)size + 1);
    if (size > 0 && read(fd, text, (size_t)size) != size)
        error_set(error, STATUS_SYSTEM, "it cannot be read");
    else
        body = parse(text, size, error);
    free(text);
    close(fd);
    return body;
}
