/* Views, and their pictures as they arrive. */
#pragma once

#include "client/lib/job.h"

struct tomod_view {
    struct tomod_view *next;
    tomod_client *client;
    int64_t id;
    struct held_slice *newest, *lent;
    struct range room;    /* in the ring, for the picture that has been asked for */
    struct error failure; /* until a read has reported it */
};

/* These need the client's mutex. The first takes link->assembling if it wants it, and is false if the
 * picture is not where it was asked to be. */
bool views_take_picture(struct link *link, const json_t *header);
void views_take_event(tomod_client *client, const json_t *event);
void views_resume(tomod_client *client);
