/* Between the jobs and projectors, and the workers: turns the scheduler's decisions into orders, and reports
 * into events. */
#pragma once

#include "daemon/server.h"

void dispatch_orders(struct server *server);
void dispatch_reports(struct server *server, struct worker *worker);
/* The device need no longer keep the job's volume. */
void dispatch_forget(struct server *server, int device, int64_t job);
/* The device's worker is gone: its slabs are to be done again. */
void dispatch_device_lost(struct server *server, int device);
