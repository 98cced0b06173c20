/* The daemon's status for monitoring. The status is NULL while the daemon is out of reach. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* In Prometheus's text format. */
void metrics_write(const json_t *status, FILE *out);

bool status_has_ready_device(const json_t *status);
