/* An output that is written under another name, and takes its own only when it is whole. */
#ifndef CLIENT_FORMATS_DRAFT_H
#define CLIENT_FORMATS_DRAFT_H

#include <limits.h>

#include "proto/error.h"

/* Starts zeroed. */
struct draft {
    char path[PATH_MAX], final_path[PATH_MAX];
    bool is_folder, force;
    bool exists; /* under `path` */
};

/* Makes an empty file or folder at draft->path. Refuses an existing output unless `force` is set. */
bool draft_begin(struct draft *draft, const char *final_path, bool is_folder, bool force,
                 struct error *error);
bool draft_publish(struct draft *draft, struct error *error);
/* Removes it, unless it was published. */
void draft_discard(struct draft *draft);

#endif
