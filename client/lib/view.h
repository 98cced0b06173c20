/* Views, and their pictures as they arrive. */
#pragma once

#include "client/lib/job.h"

struct tomod_view {
    struct tomod_view *next;
    tomod_client *client;
    int64_t id;        /* 0 while the present session does not have it */
    int64_t reopening; /* the id of the request that opens it again */
    int64_t epoch_number;
    json_t *open_request;             /* with every change so far */
    int64_t changes, earlier_changes; /* the second, in earlier sessions */
    struct held_slice *newest, *lent;
    struct range room;    /* in the ring, for the picture that has been asked for */
    struct error failure; /* until a read has reported it */
};

/* These need the client's mutex. The first takes link->assembling if it wants it, and is false if the
 * picture is not where it was asked to be. */
bool views_take_picture(struct link *link, const json_t *header);
void views_take_event(tomod_client *client, const json_t *event);
void views_resume(tomod_client *client);
/* In a new session. */
void view_reopen(tomod_view *view);
void view_take_reopening(tomod_view *view, const json_t *answer);
