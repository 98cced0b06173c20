/* Rings: shared memory that a client on this host makes and attaches, each over a connection of its own to
 * the ring socket. Chunks are read from input rings, and devices write slices straight into output rings.
 * A GPU ring is device memory, which only the workers of that GPU map.
 * The memory stays the client's: the daemon keeps nothing in it that it relies on. */
#pragma once

#include "daemon/clients/client.h"

enum { RING_INPUT, RING_OUTPUT, RING_GPU };

struct ring {
    struct ring *next;
    int64_t id;
    int connection;        /* -1 once it is closed and only waiting to be freed */
    struct client *client; /* NULL until it is attached, and after it is closed */
    int use;
    struct segment segment; /* a GPU ring has no base */
    char gpu[64];           /* its UUID; empty for the host's memory */
    double connected_at;
    int users;                /* copies, jobs and calls */
    uint64_t mapped, pinning; /* a bit for each worker that was told to map it; that has yet to confirm */
    bool answered;
};

struct ring *ring_find(struct server *server, const struct client *client, int64_t id, int use,
                       struct error *error);
bool ring_reaches(const struct ring *ring, const struct worker *worker);
void ring_close(struct ring *ring);
/* A worker's answer to ORDER_MAP. */
void ring_confirm(struct server *server, int64_t id, int worker, const struct error *outcome);

/* The listeners and the connections, for poll(). rings_serve takes the same array. */
int rings_fd_count(const struct server *server);
void rings_list_fds(const struct server *server, struct pollfd *fds);
void rings_serve(struct server *server, const struct pollfd *fds);

void rings_advance(struct server *server);
