/* Who keeps which scans from giving way, for the status. */
#pragma once

#include "daemon/scans/scan.h"

/* An array with an object for each sender, reader, watcher and source that holds anything, and for every
 * watcher. */
json_t *holders_describe(const struct server *server);
