/* A client: one session, on one control connection and perhaps several data connections.
 * It outlives a cut connection, until it has been silent for its time limit. */
#pragma once

#include "daemon/clients/access.h"
#include "daemon/server.h"

struct client {
    struct client *next;
    int64_t id;
    char token[SESSION_TOKEN_LENGTH + 1];
    char name[MAX_NAME_BYTES + 1];
    char key[KEY_LENGTH + 1]; /* that all its connections must show; empty if they need none */
    enum rights rights;
    struct link links[MAX_LINKS]; /* the first is for control */
    double heard_at, timeout_s;
    struct account account;
    int64_t chunks, chunk_bytes; /* being stored */
    int64_t passing_bytes;       /* of its jobs' slices that the pool does not lend */
    json_t *last_reply;          /* to repeat if the request is retried */
    json_t *last_bad_news;       /* of a scan of its own, to repeat after a cut */
    bool dropped;                /* it is only waiting to be freed */
};

struct client *client_create(struct server *server, const char *name, const char *key, double timeout_s,
                             struct error *error);
/* NULL if no live client has that connection or token. */
struct client *client_by_route(struct server *server, const struct route *route, struct link **link);
struct client *client_by_token(struct server *server, const char *token);

/* Sends an event on the control connection. Takes over `event`. */
void client_tell(struct client *client, json_t *event);
/* The connection with the least waiting on it: a data connection if there is one. */
struct link *client_data_link(struct client *client);
/* Tells the client why, and lets go of its jobs and rings. */
void client_drop(struct server *server, struct client *client, const struct error *reason);

/* After a reload: drops the clients whose keys may do less than before. */
void clients_review_rights(struct server *server);
void clients_advance(struct server *server);
void clients_flush(struct server *server);
bool clients_have_mail(const struct server *server);
