/* The HTTP server, on threads of its own. docs/web.md lists the routes. */
#pragma once

#include <netinet/in.h>

#include "client/web/board.h"
#include "client/workbench/workbench.h"

struct listen_address {
    char host[INET_ADDRSTRLEN + 1]; /* so that one cut short is no address */
    int port;
    bool is_loopback;
};

/* Reads ADDRESS:PORT, or a PORT on loopback. */
bool listen_address_parse(struct listen_address *address, const char *text, struct error *error);

struct http {
    struct board *board;
    struct workbench *workbench;
    const json_t *host_names;      /* for guard_admits */
    struct listen_address address; /* starting replaces a port of 0 */
    struct mg_context *context;
    _Atomic int connections; /* that have a thread */
    _Atomic int port;        /* for those threads */
};

bool http_start(struct http *http, struct error *error);
/* Waits for the requests in hand. */
void http_stop(struct http *http);
