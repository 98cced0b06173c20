/* A daemon that a client starts for itself. Its socket is in a fresh folder that only this user can enter,
 * and it ends when the client disconnects or its process dies. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "proto/fields.h"

#define MAX_DEVICES_TEXT 511

struct private_options {
    char program[PATH_MAX], devices[MAX_DEVICES_TEXT + 1];
    int64_t memory, slice_memory, gpu_memory;
};

/* Starts zeroed. */
struct private_daemon {
    pid_t pid;
    int lifeline; /* the daemon ends when this closes */
    char folder[256], endpoint[300];
};

/* Returns once its devices are ready. Call private_daemon_stop even after a failure. */
bool private_daemon_start(struct private_daemon *daemon, const struct private_options *options,
                          struct error *error);
void private_daemon_stop(struct private_daemon *daemon);
