#include "client/formats/file_io.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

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
