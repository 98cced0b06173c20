/* The ZeroMQ sockets of a detector's stream, at either end. Each has its own I/O thread. */
#pragma once

#include "proto/fields.h"

#define MAX_ENDPOINTS 32

struct endpoint_options {
    json_t *connect, *bind;
};
extern const struct field endpoint_fields[];

struct endpoint {
    void *socket;
    bool binds;
    char address[512]; /* with the port that a wildcard got */
};

struct endpoints {
    void *context;
    int count;
    struct endpoint list[MAX_ENDPOINTS];
};

/* Checks that there are some, and not too many. */
bool endpoints_check(const struct endpoint_options *options, struct error *error);
/* Makes the sockets, for the caller to set options on and then attach. Close them even after a failure. */
bool endpoints_make(struct endpoints *endpoints, const struct endpoint_options *options, int type,
                    struct error *error);
/* Binds or connects. */
bool endpoint_attach(struct endpoint *endpoint, struct error *error);
void endpoints_close(struct endpoints *endpoints);

void socket_set(void *socket, int option, int value);
