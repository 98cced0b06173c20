/* The daemon's status for monitoring. The status is NULL while the daemon is out of reach. */
#ifndef CLIENT_WEB_METRICS_H
#define CLIENT_WEB_METRICS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* In Prometheus's text format. */
void metrics_write(const json_t *status, FILE *out);

bool status_has_ready_device(const json_t *status);

#endif
