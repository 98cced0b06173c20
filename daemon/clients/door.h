/* The daemon's one door: a ROUTER socket, and a queue of outgoing messages for each connection.
 * ZeroMQ is handed only a few messages for a connection at a time, so one that stalls holds little. */
#pragma once

#include <stdatomic.h>
#include <zmq.h>

#include "daemon/config.h"

struct route {
    unsigned char bytes[255];
    size_t size; /* 0 if there is none */
};

struct incoming {
    struct route route;
    zmq_msg_t header, pixels;
    int frames; /* after the route; any beyond two are dropped */
};

/* A connection, with what waits to be sent on it. */
struct link {
    struct route route;
    struct letter *first, *last;
    int64_t header_bytes, pixel_bytes;
};

struct door {
    void *context, *socket;
    void *zap;      /* where ZeroMQ asks whether a key is let in */
    int fd, zap_fd; /* become readable when the sockets may have news */
};

/* The socket is not yet bound. Call door_close even after a failure. */
bool door_open(struct door *door, const struct config *config, struct error *error);
void door_close(struct door *door);

/* On either socket. */
bool door_has_input(struct door *door);
/* False if nothing waits. Otherwise the caller calls incoming_close. */
bool door_receive(struct door *door, struct incoming *incoming);
void incoming_close(struct incoming *incoming);

/* These take over `header`. */
void door_send_unqueued(struct door *door, const struct route *route, json_t *header);
void link_post(struct link *link, json_t *header);
/* The pixels are not copied: *borrowers is raised by one until they are sent or dropped. */
void link_post_pixels(struct link *link, json_t *header, const void *pixels, int64_t bytes,
                      atomic_int *borrowers);

/* Sends what the connection will take. Resets the link if the connection is gone. */
void door_flush(struct door *door, struct link *link);
/* Drops the queue and forgets the route. */
void link_reset(struct link *link);
bool route_equals(const struct route *route, const struct route *other);
