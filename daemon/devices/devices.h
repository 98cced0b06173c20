/* Turns the configured list of devices into workers. The daemon links no GPU library, so it asks the worker
 * programs what there is. */
#pragma once

#include "daemon/devices/worker.h"

/* Checks the list's spelling only. */
bool devices_check(const struct config *config, struct error *error);
/* Names workers[0 .. *count). A device that is named and missing is an error. */
bool devices_find(const struct config *config, struct worker *workers, int *count, struct error *error);

/* Starts a kind's worker program, with `fd` as its descriptor `as`. `argument` may be NULL. */
bool devices_spawn(const struct config *config, const char *kind, const char *uuid, const char *argument,
                   int fd, int as, pid_t *pid, struct error *error);
