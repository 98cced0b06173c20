/* Binds the door to the sockets that systemd hands over and to the configured endpoints; with neither,
 * to the default socket. */
#pragma once

#include <sys/un.h>

#include "daemon/clients/door.h"

#define MAX_UNIX_ENDPOINTS 4

struct unix_endpoint {
    char path[sizeof(((struct sockaddr_un *)0)->sun_path) - sizeof RING_SOCKET_SUFFIX + 1];
    int lock_fd; /* -1 if the path is systemd's */
    bool made_ring_socket;
    int ring_fd; /* listens for shared-memory rings */
};

struct listeners {
    struct unix_endpoint unix_endpoints[MAX_UNIX_ENDPOINTS];
    int unix_count;
};

/* Checks the endpoints without touching them. */
bool listen_check(const struct config *config, struct error *error);
/* Call listen_close even after a failure. */
bool listen_open(struct listeners *listeners, struct door *door, const struct config *config,
                 struct error *error);
void listen_close(struct listeners *listeners);
