/* Where the daemon is just now. One thread finds or starts it, and the others make connections of their own.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/recon/connection.h"

struct address {
    pthread_mutex_t lock;
    struct server_options server; /* with the endpoint that was reached */
    bool is_private;
    atomic_bool is_known; /* whether anything has been posted */
    struct error absence; /* its status is STATUS_OK while the daemon is there */
};

void address_post(struct address *address, const tomod_client *client);
void address_post_absence(struct address *address, const struct error *reason);
/* Fails with STATUS_DISCONNECTED while there is no daemon. At the start, it first waits a little for one. */
bool address_get(struct address *address, struct server_options *server, struct error *error);
bool address_connect(struct address *address, tomod_client **client, struct error *error);
bool address_is_private(struct address *address);
/* After a failure: whether this connection, which may be NULL, is of no more use. */
bool address_is_lost(tomod_client *client);
