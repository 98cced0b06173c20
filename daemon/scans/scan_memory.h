/* Finds room in the pool or the spool for a new scan, letting ended ones give way. */
#pragma once

#include "daemon/scans/scan.h"

#define MEMORY_IS_ON_ITS_WAY "memory for the scan may be free in a moment, when cancelled work has stopped"

/* Creates the stacks that the scan does not borrow. `window_rows` is -1 for the daemon's choice. */
bool scan_memory_reserve(struct server *server, struct scan *scan, const struct open_scan_request *request,
                         json_t *evicted, struct error *error);
/* Gives back its memory, and frees a scan that is on no list. */
void scan_free(struct server *server, struct scan *scan);

int64_t scan_memory_bytes(const struct scan *scan);
/* What is free now, or would be if every scan that may give way did. */
int64_t scan_memory_available(const struct server *server);
