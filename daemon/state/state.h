/* The state: a folder that holds the pool itself, and small records of what lies where. docs/state.md
 * describes it.
 *
 * A chunk changes only the pool. Any other change is written to a record before its reply leaves, and a
 * record is removed before its memory is used again. So the folder is sound whenever the daemon dies. */
#pragma once

#include <stdint.h>

#include "proto/error.h"

struct scan;
struct server;

struct state {
    bool is_kept; /* without that, the calls below only open the pool */
    int folder;
    char boot[40];                    /* the system's id for this run of the machine */
    int64_t last_scan_id, scans_lost; /* as they are stored */
    int64_t restored, damaged;
    struct error fault; /* why the last records could not be written */
};

/* Opens the pool and the spool, and takes up what an earlier daemon left there. Damage is no failure. */
bool state_open(struct server *server, struct error *error);
/* Writes the records that are out of date. False if that fails; it is tried again on the next call. */
bool state_commit(struct server *server);
/* Before the scan's memory is given back. */
void state_forget_scan(struct server *server, struct scan *scan);
/* Nothing that happens after this is stored. */
void state_close(struct server *server);

/* The records' names. */
#define HEAD_RECORD "state"
#define SOURCES_RECORD "sources"
#define WATCHERS_RECORD "watchers"
#define SCAN_RECORD "scan-"
