/* Stopping gently: no new scans or jobs, while those jobs that can still finish do so. */
#pragma once

#include <stdbool.h>

struct client;
struct server;

struct drain {
    bool begun;
    double ends_at, busy_at;
};

/* Tells the clients. */
void drain_begin(struct server *server);
void drain_tell(const struct server *server, struct client *client);
/* Call on every turn. True once there is nothing more to wait for, or stop_timeout_s has passed. */
bool drain_is_over(struct server *server);
