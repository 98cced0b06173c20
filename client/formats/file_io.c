#include "client/formats/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_TEXT_MIB 64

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
    return true;
}

bool has_suffix(const char *path, const char *suffix) {
    return strlen(path) >= strlen(suffix) && strcasecmp(path + strlen(path) - strlen(suffix), suffix) == 0;
}

bool write_new_file(const char *path, const void *bytes, int64_t count) {
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return false;
    const bool written = write_at(fd, bytes, count, 0);
    return close(fd) == 0 && written;
}

char *read_text_file(const char *path, size_t *size, struct error *error) {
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

bool is_folder(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

bool is_same_file(const char *path, const char *other) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
