/* An output that is written under another name, and takes its own only when it is whole. */
#pragma once

#include <limits.h>

#include "proto/error.h"

/* Whether tomoctl wrote what is at `name` inside an output folder. A folder's name ends in a slash. */
typedef bool draft_owns(const char *folder, const char *name);

/* Starts zeroed. */
struct draft {
    char path[PATH_MAX], final_path[PATH_MAX];
    draft_owns *owns; /* NULL if the output is a single file */
    bool force;
    bool exists; /* under `path` */
};

/* Makes an empty file or folder at draft->path. Refuses an existing output unless `force` is set, and even
 * then a folder with anything in it that `owns` does not know. */
bool draft_begin(struct draft *draft, const char *final_path, draft_owns *owns, bool force,
                 struct error *error);
bool draft_publish(struct draft *draft, struct error *error);
/* Removes it, unless it was published. */
void draft_discard(struct draft *draft);

/* For a folder that goes with an output. The check refuses one with anything in it that `owns` does not know.
 */
bool draft_check_removable(const char *folder, draft_owns *owns, struct error *error);
bool draft_remove(const char *folder, struct error *error);
