/* Small things to do with files and their names. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/error.h"

/* These do all of it, or leave the reason for a failure in errno. */
bool read_at(int fd, void *bytes, int64_t count, int64_t offset);
bool write_at(int fd, const void *bytes, int64_t count, int64_t offset);
bool write_new_file(const char *path, const void *bytes, int64_t count);
bool write_file(const char *path, const void *bytes, int64_t count); /* one that exists */
/* A file, or a folder with all that is in it. */
bool remove_tree(const char *path);
/* `folder` is -1 for a file. A folder is opened before it is written to, or a failure meanwhile could be
 * missed. */
bool sync_tree(const char *path, int folder);
/* Makes its name last, by syncing the folder that it is in. */
bool sync_name(const char *path);

/* All of a file or a pipe, with a zero after it. The caller frees it. NULL on failure. */
char *read_text_file(const char *path, size_t *size, struct error *error);
const char *skip_byte_order_mark(const char *text);

/* Without regard to case. */
bool has_suffix(const char *path, const char *suffix);
bool is_named_tiff(const char *path);
/* What follows the last slash. */
const char *last_name(const char *path);
/* What comes before that, which ends in a slash. */
void folder_of(const char *path, char folder[PATH_MAX]);
bool is_folder(const char *path);
bool is_same_file(const char *path, const char *other);
/* Makes the folders on the way to a path, up to its last slash. The reason for a failure is in errno. */
bool make_folders_for(const char *path);
