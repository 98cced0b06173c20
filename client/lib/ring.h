/* The client's rings: memory that it shares with a daemon on the same host. */
#pragma once

#include <jansson.h>

#include "proto/segment.h"

/* Three views of 2048 x 2048, each with a picture being drawn, one waiting and one lent, fit it. */
#define PICTURE_RING_BYTES (192 * MIB)
#define LEAST_SHARED_PICTURE_BYTES (256 * KIB)

struct tomod_client;

/* Starts zeroed. */
struct ring {
    struct segment segment;
    int64_t id;             /* 0 if the daemon does not have it */
    int connection;         /* open while it has an id */
    int64_t session_number; /* the client's, when it was offered to the daemon */
    bool borrowed;
};

/* Whether the daemon has it in the present session. It needs the client's mutex. */
bool ring_is_shared(const struct tomod_client *client, const struct ring *ring);

/* None of these may be called with the client's mutex. */

/* Makes the input ring if there is none yet. It is shared with each session if it can be; otherwise its
 * chunks go by socket. */
bool ring_prepare_input(struct tomod_client *client, struct error *error);

/* Likewise for the ring of pictures. If it cannot be had, they come by socket. */
void ring_prepare_pictures(struct tomod_client *client);

/* An output ring of at least `bytes`, for one job or call. NULL if none can be had: slices then come by
 * socket. */
struct ring *ring_borrow(struct tomod_client *client, int64_t bytes);
/* Accepts NULL. */
void ring_return(struct tomod_client *client, struct ring *ring);
/* Likewise for one that a device may still be writing to. */
void ring_discard(struct tomod_client *client, struct ring *ring);
/* Offers memory to the daemon, and sets the ring's id if that takes it. Takes over `fields`. */
bool ring_attach(struct tomod_client *client, struct ring *ring, int fd, json_t *fields, struct error *error);
void ring_close(struct ring *ring);

/* A descriptor connected to the Unix socket at path + suffix, or -1 with errno set. */
int unix_connect(const char *path, const char *suffix, int type);
