/* An output that is written under another name, and takes its own only when it is whole and on the disk. */
#pragma once

#include "client/formats/draft_lock.h"

/* Whether tomoctl wrote what is at `name` inside an output folder. A folder's name ends in a slash. */
typedef bool draft_owns(const char *folder, const char *name);

/* Starts zeroed. */
struct draft {
    char path[PATH_MAX], final_path[PATH_MAX];
    draft_owns *owns; /* NULL if the output is a single file */
    bool force;
    bool exists; /* under `path` */
    int folder;  /* open while it exists; -1 for a file */
    struct draft_lock lock;
    char signature[8]; /* its first bytes, while it is veiled */
};

/* Makes an empty file or folder at draft->path. Refuses an existing output unless `force` is set, and even
 * then a folder with anything in it that `owns` does not know. */
bool draft_begin(struct draft *draft, const char *final_path, draft_owns *owns, bool force,
                 struct error *error);
/* Likewise for the folder of an output's parts. It is under the output's lock, so discard it first. */
bool draft_begin_parts(struct draft *parts, const struct draft *output, draft_owns *owns,
                       struct error *error);
/* A file that is laid out before its pixels come would open as whole. These take away and put back the bytes
 * by which readers know its format. */
bool draft_veil(struct draft *draft, int fd, struct error *error);
bool draft_unveil(const struct draft *draft, int fd, struct error *error);
/* Syncs it, and gives it its name. */
bool draft_publish(struct draft *draft, struct error *error);
/* Removes it, unless it was published. */
void draft_discard(struct draft *draft);

/* For a folder that goes with an output. The check refuses one with anything in it that `owns` does not know.
 */
bool draft_check_removable(const char *folder, draft_owns *owns, struct error *error);
bool draft_remove(const char *folder, struct error *error);
