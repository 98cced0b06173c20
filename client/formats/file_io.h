/* Reading and writing all of a stretch of a file. Both leave the reason for a failure in errno. */
#ifndef CLIENT_FORMATS_FILE_IO_H
#define CLIENT_FORMATS_FILE_IO_H

#include <stdbool.h>
#include <stdint.h>

bool read_at(int fd, void *bytes, int64_t count, int64_t offset);
bool write_at(int fd, const void *bytes, int64_t count, int64_t offset);

/* Without regard to case. */
bool has_suffix(const char *path, const char *suffix);

#endif
