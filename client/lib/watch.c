/* Watching for scans. */
#include <string.h>

#include "client/lib/scan.h"

static void note_watching(void *context, const json_t *reply) {
    tomod_client *client = context;
    (void)reply;
    client->watch_news++;
    if (!client->watch_request)
        client->watch_request = json_deep_copy(client->call->request);
}

/* Only a watcher with a name outlasts its session, so one that is to reconnect is given one. */
static bool add_name(tomod_client *client, json_t *request, const char *name, struct error *error) {
    char token[SESSION_TOKEN_LENGTH + 1];
    pthread_mutex_lock(&client->mutex);
    const bool takes_names = client->epoch[0];
    const bool needs_one = !name && client_reconnects(client) && !client->watch_request;
    pthread_mutex_unlock(&client->mutex);
    if (takes_names && name)
        return json_object_set_new(request, "name", json_string(name)) == 0 ||
               fail(error, STATUS_INVALID, "a watcher's name must be UTF-8");
    if (!takes_names || !needs_one)
        return true;
    json_object_set_new(request, "keep_s",
                        json_real(client->options.timeout_s + client->options.reconnect_s));
    if (!token_make(token, error))
        return false;
    json_object_set_new(request, "name", json_sprintf("%s %s", client->options.name, token));
    return true;
}

tomod_status tomod_watch_as(tomod_client *client, const char *name, int existing, tomod_error *out_error) {
    struct error error;
    json_t *request = json_pack("{ss sb}", "type", "watch", "existing", existing);
    const bool ok = add_name(client, request, name, &error) &&
                    client_call(client, json_incref(request), NULL, note_watching, client, &error);
    json_decref(request);
    return conclude(ok, &error, out_error);
}

tomod_status tomod_watch(tomod_client *client, int existing, tomod_error *error) {
    return tomod_watch_as(client, NULL, existing, error);
}

tomod_status tomod_unwatch(tomod_client *client, const char *name, tomod_error *out_error) {
    struct error error;
    const bool ok =
        client_call(client, json_pack("{ss ss}", "type", "unwatch", "name", name), NULL, NULL, NULL, &error);
    pthread_mutex_lock(&client->mutex);
    if (ok && strcmp(message_text(client->watch_request, "name"), name) == 0) {
        json_decref(client->watch_request);
        client->watch_request = NULL;
    }
    pthread_mutex_unlock(&client->mutex);
    return conclude(ok, &error, out_error);
}

void watch_reopen(tomod_client *client, bool is_new_epoch) {
    json_t *request = json_deep_copy(client->watch_request);
    if (!request)
        return;
    json_object_del(request, "id");
    json_object_del(request, "retry");
    json_object_set_new(request, "existing", json_boolean(is_new_epoch));
    client_post(client, request);
}

void watch_end(tomod_client *client) {
    pthread_mutex_lock(&client->mutex);
    const json_t *request = client->watch_request;
    json_t *name =
        json_object_get(request, "keep_s") ? json_deep_copy(json_object_get(request, "name")) : NULL;
    pthread_mutex_unlock(&client->mutex);
    if (name)
        tomod_unwatch(client, json_string_value(name), NULL);
    json_decref(name);
}

/* Needs the mutex. In a new session, the daemon hands out again all that was not released. */
static bool has_other_handle(const tomod_scan *scan) {
    for (const tomod_scan *other = scan->client->scans; other; other = other->next)
        if (other->watched && other->id == scan->id && other->epoch_number == scan->epoch_number)
            return true;
    return false;
}

/* Asks only after news, since every reply would wake the caller's event loop again. */
tomod_status tomod_watch_next(tomod_scan **out, tomod_client *client, int timeout_ms,
                              tomod_error *out_error) {
    const struct deadline deadline = deadline_in(client, timeout_ms);
    struct error error;
    bool ok = true;
    *out = NULL;
    pthread_mutex_lock(&client->mutex);
    while (ok && !*out) {
        const int64_t news = client->watch_news;
        if (news == client->watch_news_spent || (client_reconnects(client) && !client->links[0].joined)) {
            ok = client_wait(client, deadline, "a scan to end", &error);
            continue;
        }
        pthread_mutex_unlock(&client->mutex);
        ok = scan_make_handle(out, client, json_pack("{ss}", "type", "next_scan"), NULL, &error);
        pthread_mutex_lock(&client->mutex);
        if (ok && !*out)
            client->watch_news_spent = news;
        if (*out && has_other_handle(*out)) {
            scan_free_handle(*out);
            *out = NULL;
        }
    }
    if (ok)
        (*out)->watched = true;
    pthread_mutex_unlock(&client->mutex);
    return conclude(ok, &error, out_error);
}

void tomod_scan_keep(tomod_scan *scan) {
    scan->is_put_off = true;
}
