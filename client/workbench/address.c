#include "client/workbench/address.h"

#include <unistd.h>

#define PATIENCE_S 5
#define NAP_US 5000

void address_post(struct address *address, const tomod_client *client) {
    pthread_mutex_lock(&address->lock);
    snprintf(address->server.server, sizeof address->server.server, "%s", tomodx_endpoint(client));
    address->is_private = tomodx_is_private(client);
    address->absence.status = STATUS_OK;
    address->is_known = true;
    pthread_mutex_unlock(&address->lock);
}

void address_post_absence(struct address *address, const struct error *reason) {
    pthread_mutex_lock(&address->lock);
    error_set(&address->absence, STATUS_DISCONNECTED, "%s", reason->text);
    address->is_known = true;
    pthread_mutex_unlock(&address->lock);
}

bool address_get(struct address *address, struct server_options *server, struct error *error) {
    for (const double until = now_s() + PATIENCE_S; !address->is_known && now_s() < until;)
        usleep(NAP_US);
    pthread_mutex_lock(&address->lock);
    const bool is_there = address->absence.status == STATUS_OK;
    *server = address->server;
    if (!is_there)
        *error = address->absence;
    pthread_mutex_unlock(&address->lock);
    return is_there;
}

bool address_connect(struct address *address, tomod_client **client, struct error *error) {
    struct server_options server;
    *client = NULL;
    return address_get(address, &server, error) && server_connect(client, &server, NULL, error);
}

bool address_is_private(struct address *address) {
    pthread_mutex_lock(&address->lock);
    const bool is_private = address->is_private;
    pthread_mutex_unlock(&address->lock);
    return is_private;
}

bool address_is_lost(tomod_client *client) {
    json_t *status = client ? library_status(client, &(struct error){0}) : NULL;
    const bool is_lost = client && !status;
    json_decref(status);
    return is_lost;
}
