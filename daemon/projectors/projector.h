/* Projectors: a geometry that the daemon keeps for a client, and one call on it at a time. A call's arrays
 * lie in the client's rings, or else in the pool. Its slices go through the scheduler as a job's do. */
#pragma once

#include "daemon/clients/ring.h"
#include "proto/plan/projector.h"

/* Where a call's input or output begins. */
struct array_place {
    struct ring *ring; /* NULL for the pool */
    int64_t offset;
};

struct projector_call {
    json_t *id; /* of the request that is yet to be answered; NULL if there is none */
    bool adjoint;
    int64_t count;
    struct array_place in, out;
    uint8_t *states;
    struct error failure;
};

struct projector {
    struct projector *next;
    int64_t id;
    struct client *client; /* NULL once it is closed and only waiting to be freed */
    struct recipe recipe;
    struct range motion; /* its angles or poses, in the pool */
    struct offer offers[MAX_DEVICES];
    uint64_t answered, able; /* a bit for each device */
    struct error refusal;    /* the latest reason that a device gave */

    struct projector_call call;
    struct work work;

    struct range room;    /* of the pool, for arrays that come by socket: an input, and then its result */
    int64_t written;      /* bytes of that input */
    struct range result;  /* empty until a call has made it */
    atomic_int borrowers; /* messages that point into it */
};

struct projector *projector_find(struct server *server, const struct client *client, int64_t id,
                                 struct error *error);
/* NULL if it is a job's. */
struct projector *projector_of(struct server *server, const struct work *work);
/* Takes that much of the pool, where only scans that nobody needs give way. */
bool projector_take_room(struct server *server, struct range *room, int64_t bytes, struct error *error);
void projector_give_room(struct server *server, struct range *room);

/* Of one volume, or of its projections. */
int64_t projector_bytes(const struct projector *projector, bool of_projections);
/* Takes over the call's id. */
void projector_start(struct server *server, struct projector *projector, const struct projector_call *call);
void projector_fill_order(const struct projector *projector, const struct assignment *slab,
                          struct order *order);
void projector_fail_call(struct projector *projector, const struct error *reason);
void projector_close(struct projector *projector);
void projectors_advance(struct server *server);
