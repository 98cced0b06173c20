/* Tells live writers' drafts from dead ones'. A writer holds a lock on a small file beside its draft, and the
 * two share an id. That works between hosts, as process ids do not. The draft itself cannot bear the lock:
 * HDF5 takes its own, and NFS locks no folders. */
#pragma once

#include <limits.h>

#include "proto/error.h"

#define DRAFT_ID_LENGTH 8
/* What follows an output's name, before the id: in its draft, and in the folder of its parts. */
#define DRAFT_MARK ".partial-"
#define PARTS_MARK ".parts-"
/* After a draft's name: the folder that it is replacing. */
#define REPLACED_MARK "-old"

/* Starts zeroed. */
struct draft_lock {
    char id[DRAFT_ID_LENGTH + 1];
    char path[PATH_MAX + 32]; /* "" unless it is held */
    int fd;
};

/* Clears the output's folder of dead writers' drafts, and then takes a new id there. Leaves the reason for a
 * failure in errno. */
bool draft_lock_take(struct draft_lock *lock, const char *output);
void draft_lock_release(struct draft_lock *lock);
