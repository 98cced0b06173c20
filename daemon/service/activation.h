/* The listening sockets that systemd hands over. */
#pragma once

#include "proto/error.h"

#define MAX_HANDED_SOCKETS 16

struct handed_socket {
    int fd;
    bool for_rings;     /* a SOCK_SEQPACKET Unix socket; the others are streams */
    char endpoint[128]; /* as `listen` would name it. An abstract socket's path begins with @ */
};

struct activation {
    struct handed_socket sockets[MAX_HANDED_SOCKETS];
    int count;
};

/* Only looks. Call it before the sockets are given to ZeroMQ, or at least before it closes them. */
bool activation_find(struct activation *activation, struct error *error);
/* NULL if no such socket was handed over. */
const struct handed_socket *activation_get(const struct activation *activation, const char *endpoint,
                                           bool for_rings);
/* Checks that the socket listens, and makes it non-blocking. */
bool activation_prepare(const struct handed_socket *handed, struct error *error);
