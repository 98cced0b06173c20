/* The daemon's life as a service: start, reload and stop, and what systemd is told of them. */
#pragma once

#include "daemon/server.h"

struct service_options {
    const char *config_path; /* empty if there is no file */
    json_t *flags;           /* those that were typed, which also win over a reloaded file */
    /* Standard input is a socket to the parent, which reads "ready" from it. When that closes, the daemon
     * ends. systemd is told nothing, since any service that is running is the parent. */
    bool private;
};

/* Loads the configuration, and checks all that can be checked without opening anything.
 * Call config_free even after a failure. */
bool service_configure(struct config *config, const struct service_options *options, struct error *error);
/* Serves until a signal stops it, or server->failure does. */
void service_run(struct server *server, const struct service_options *options);
