/* One connection to the daemon, and its thread. The thread pings, notices silence, and after a cut makes a
 * new connection and joins the session again. If that is over, the control connection may make the next.
 * The thread ends when the client fails. */
#pragma once

#include <pthread.h>

#include "proto/message.h"

struct link {
    struct tomod_client *client;
    pthread_t thread;
    int wake_fd;

    /* Under the client's mutex. */
    bool joined;
    struct letter *first, *last;
    int64_t parcel_bytes; /* sent here and not yet stored */

    /* The thread's own. */
    void *socket, *monitor;
    int sockets_made;
    int64_t session_number; /* that the socket serves */
    bool was_joined;
    int64_t silent_ticks;
    double tick_s;
    struct held_slice *assembling;
};

bool link_start(struct link *link, struct tomod_client *client, struct error *error);
/* The client must have failed. */
void link_stop(struct link *link);

/* Needs the client's mutex. The pixels are not copied. While the link is not joined the message is dropped,
 * since client_resume will post again all that matters. */
void link_post(struct link *link, const json_t *header, const void *pixels, int64_t bytes);
/* Likewise for a call, whose numbers are copied. */
struct call;
void link_post_call(struct link *link, const struct call *call);
