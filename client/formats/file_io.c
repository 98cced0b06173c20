#include "client/formats/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/formats/fence.h"

#define LARGEST_TEXT_MIB 64
/* A write of this size is sent on its way to the disk at once, so that the sync at the end has little to wait
 * for. */
#define EAGER_BYTES (INT64_C(256) << 10)
#define OPEN_FOLDERS 8

bool read_at(int fd, void *bytes, int64_t count, int64_t offset) {
    for (int64_t done = 0, step; done < count; done += step) {
        step = TEMP_FAILURE_RETRY(pread(fd, (char *)bytes + done, (size_t)(count - done), offset + done));
        if (step == 0)
            errno = ENODATA;
        if (step <= 0)
            return false;
    }
    return true;
}

bool write_at(int fd, const void *bytes, int64_t count, int64_t offset) {
    for (int64_t done = 0, step; done < count; done += step)
        if ((step = TEMP_FAILURE_RETRY(
                 pwrite(fd, (const char *)bytes + done, (size_t)(count - done), offset + done))) < 0)
            return false;
    if (count >= EAGER_BYTES)
        sync_file_range(fd, offset, count, SYNC_FILE_RANGE_WRITE);
    return true;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    return remove(path);
}

bool remove_tree(const char *path) {
    return nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0;
}

/* Some file systems cannot sync a folder. */
static bool sync_path(const char *path) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool synced = fsync(fd) == 0 || errno == EINVAL;
    return close(fd) == 0 && synced;
}

static int sync_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    return sync_path(path) ? 0 : -1;
}

/* One call for a whole file system is far quicker than one for each of thousands of files, but FUSE does not
 * pass it on. */
bool sync_tree(const char *path, int folder) {
    struct statfs system;
    if (folder >= 0 && fstatfs(folder, &system) == 0 && system.f_type != FUSE_SUPER_MAGIC)
        return syncfs(folder) == 0;
    return nftw(path, sync_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0;
}

/* A folder that may be written but not read cannot be opened for this. */
bool sync_name(const char *path) {
    char folder[PATH_MAX];
    folder_of(path, folder);
    return sync_path(folder) || errno == EACCES;
}

bool has_suffix(const char *path, const char *suffix) {
    return strlen(path) >= strlen(suffix) && strcasecmp(path + strlen(path) - strlen(suffix), suffix) == 0;
}

bool is_named_tiff(const char *path) {
    return has_suffix(path, ".tif") || has_suffix(path, ".tiff");
}

static bool open_and_write(const char *path, int flags, const void *bytes, int64_t count) {
    const int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (fd < 0)
        return false;
    const bool written = write_at(fd, bytes, count, 0);
    return close(fd) == 0 && written;
}

bool write_new_file(const char *path, const void *bytes, int64_t count) {
    return open_and_write(path, O_CREAT | O_EXCL, bytes, count);
}

bool write_file(const char *path, const void *bytes, int64_t count) {
    return open_and_write(path, O_TRUNC, bytes, count);
}

char *read_text_file(const char *path, size_t *size, struct error *error) {
    if (!fence_check(path, error))
        return NULL;
    const size_t room = (size_t)LARGEST_TEXT_MIB << 20;
    FILE *file = fopen(path, "re");
    char *text = file ? malloc(room + 1) : NULL; /* only the pages that are read into are ever there */
    *size = text ? fread(text, 1, room, file) : 0;
    const bool ok =
        ((text && !ferror(file)) || fail(error, STATUS_INVALID, "%s: %m", path)) &&
        (*size < room ||
         fail(error, STATUS_LIMIT, "%s is too large: the limit for text is %d MiB", path, LARGEST_TEXT_MIB));
    if (file)
        fclose(file);
    if (ok) {
        text[*size] = 0;
        return text;
    }
    free(text);
    return NULL;
}

const char *skip_byte_order_mark(const char *text) {
    return strncmp(text, "\ufeff", 3) == 0 ? text + 3 : text;
}

const char *last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void folder_of(const char *path, char folder[PATH_MAX]) {
    const int length = (int)(last_name(path) - path);
    snprintf(folder, PATH_MAX, "%.*s", length > 0 ? length : 2, length > 0 ? path : "./");
}

bool is_folder(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

bool is_same_file(const char *path, const char *other) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool make_folders_for(const char *path) {
    char folder[PATH_MAX];
    folder_of(path, folder);
    if (!fence_check(folder, &(struct error){0}))
        return false;
    for (char *slash = folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if (!is_folder(folder) && mkdir(folder, 0777) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}
