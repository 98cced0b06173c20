/* Between the jobs and the workers: turns the scheduler's decisions into orders, and reports into events. */
#pragma once

#include "daemon/server.h"

void dispatch_orders(struct server *server);
void dispatch_reports(struct server *server, struct worker *worker);
/* The device's worker is gone: its slabs are to be done again. */
void dispatch_device_lost(struct server *server, int device);
