/* Keeps a program's work on files inside some folders, whatever paths and links say. The readers and writers
 * check the names that they use, which gives clear errors. Landlock holds where no check can see, as inside
 * libhdf5. Until a fence is raised, every check passes. */
#pragma once

#include <jansson.h>

#include "proto/error.h"

/* Once, before any other thread starts. `readable` is a further file to allow, or "". */
bool fence_raise(char *const *folders, int count, const char *readable, struct error *error);
/* Their real paths. */
const json_t *fence_folders(void);
/* False on a kernel without Landlock. */
bool fence_is_enforced(void);
/* Puts this thread, and those that it starts, behind the fence for good. It can then start no program. */
bool fence_enter(struct error *error);

/* The path need not exist yet. */
bool fence_check(const char *path, struct error *error);
bool fence_check_all(const json_t *paths, struct error *error);
