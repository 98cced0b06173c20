/* Small things to do with files and their names. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/error.h"

/* These do all of it, or leave the reason for a failure in errno. */
bool read_at(int fd, void *bytes, int64_t count, int64_t offset);
bool write_at(int fd, const void *bytes, int64_t count, int64_t offset);
bool write_new_file(const char *path, const void *bytes, int64_t count);

/* All of a file or a pipe, with a zero after it. The caller frees it. NULL on failure. */
char *read_text_file(const char *path, size_t *size, struct error *error);
const char *skip_byte_order_mark(const char *text);

/* Without regard to case. */
bool has_suffix(const char *path, const char *suffix);
/* What follows the last slash. */
const char *last_name(const char *path);
bool is_folder(const char *path);
bool is_same_file(const char *path, const char *other);
