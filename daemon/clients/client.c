#include "daemon/clients/client.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/jobs/job.h"
#include "daemon/live/live.h"
#include "daemon/projectors/projector.h"
#include "daemon/scans/watch.h"

/* A client that lets this much of replies pile up is not reading them. */
#define MOST_UNREAD_BYTES (64 * MIB)

struct client *client_create(struct server *server, const char *name, const char *key, double timeout_s,
                             struct error *error) {
    int64_t count = 0;
    for (const struct client *other = server->clients; other; other = other->next)
        count += !other->dropped;
    if (count >= server->config.max_clients) {
        error_set(error, STATUS_LIMIT, "the daemon already has max_clients, %" PRId64 " clients", count);
        return NULL;
    }
    struct client *client = allocate(sizeof *client);
    if (!token_make(client->token, error)) {
        free(client);
        return NULL;
    }
    client->id = ++server->last_client_id;
    snprintf(client->name, sizeof client->name, "%s", name);
    snprintf(client->key, sizeof client->key, "%s", key);
    client->rights = access_rights(&server->config, key);
    client->heard_at = server->now;
    client->timeout_s = isnan(timeout_s) ? server->config.client_timeout_s : timeout_s;
    LIST_APPEND(server->clients, client);
    return client;
}

struct client *client_by_route(struct server *server, const struct route *route, struct link **link) {
    for (struct client *client = server->clients; client; client = client->next)
        for (int i = 0; i < MAX_LINKS; i++)
            if (route_equals(&client->links[i].route, route)) {
                *link = &client->links[i];
                return client;
            }
    return NULL;
}

struct client *client_by_token(struct server *server, const char *token) {
    for (struct client *client = server->clients; client; client = client->next)
        if (!client->dropped && strcmp(client->token, token) == 0)
            return client;
    return NULL;
}

void client_tell(struct client *client, json_t *event) {
    link_post(&client->links[0], event);
}

struct link *client_data_link(struct client *client) {
    struct link *best = &client->links[0];
    for (struct link *link = best + 1; link < client->links + MAX_LINKS; link++)
        if (link->route.size > 0 && (best == client->links || link->pixel_bytes < best->pixel_bytes))
            best = link;
    return best;
}

void client_drop(struct server *server, struct client *client, const struct error *reason) {
    if (client->dropped)
        return;
    client->dropped = true;
    client_tell(client, message_from_error("goodbye", reason));
    door_flush(&server->door, &client->links[0]);
    for (int i = 0; i < MAX_LINKS; i++)
        link_reset(&client->links[i]);
    for (struct job *job = server->jobs; job; job = job->next)
        if (job->reader == client)
            job_close(job);
    for (struct live_view *live = server->live_views; live; live = live->next)
        if (live->reader == client)
            live_close(live);
    for (struct projector *projector = server->projectors; projector; projector = projector->next)
        if (projector->client == client)
            projector_close(projector);
    watcher_leave(server, client);
    for (struct ring *ring = server->rings; ring; ring = ring->next)
        if (ring->client == client)
            ring_close(ring);
    for (struct scan *scan = server->scans; scan; scan = scan->next)
        if (scan->producer == client)
            scan->producer = NULL;
}

void clients_review_rights(struct server *server) {
    for (struct client *client = server->clients; client; client = client->next) {
        const enum rights rights = access_rights(&server->config, client->key);
        if (rights < client->rights && !client->dropped) {
            struct error reason;
            error_set(&reason, STATUS_DENIED, "the client's key %s",
                      rights == RIGHTS_NONE ? "was revoked" : "was made read-only");
            log_line(LOG_NOTICE, "dropping client %" PRId64 " '%s': %s", client->id, client->name,
                     reason.text);
            client_drop(server, client, &reason);
        }
        client->rights = rights;
    }
}

static bool is_healthy(const struct server *server, const struct client *client, struct error *error) {
    if (server->now - client->heard_at > client->timeout_s)
        return fail(error, STATUS_DISCONNECTED, "the client was silent for more than %g s",
                    client->timeout_s);
    for (int i = 0; i < MAX_LINKS; i++)
        if (client->links[i].header_bytes > MOST_UNREAD_BYTES)
            return fail(error, STATUS_DISCONNECTED, "the client left more than %s of replies unread",
                        bytes_text(MOST_UNREAD_BYTES).text);
    return true;
}

void clients_advance(struct server *server) {
    for (struct client **at = &server->clients, *client; (client = *at);) {
        struct error reason;
        if (!client->dropped && !is_healthy(server, client, &reason)) {
            log_line(LOG_WARNING, "dropping client %" PRId64 " '%s': %s", client->id, client->name,
                     reason.text);
            client_drop(server, client, &reason);
        }
        if (!client->dropped || client->chunks > 0) {
            at = &client->next;
            continue;
        }
        *at = client->next;
        json_decref(client->last_reply);
        json_decref(client->last_bad_news);
        free(client);
    }
}

void clients_flush(struct server *server) {
    for (struct client *client = server->clients; client; client = client->next)
        for (int i = 0; i < MAX_LINKS; i++)
            door_flush(&server->door, &client->links[i]);
}

bool clients_have_mail(const struct server *server) {
    for (const struct client *client = server->clients; client; client = client->next)
        for (int i = 0; i < MAX_LINKS; i++)
            if (client->links[i].first)
                return true;
    return false;
}
