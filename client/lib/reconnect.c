/* Carrying on in a new session, for a client with reconnect_s. A scan keeps its id while the daemon keeps its
 * epoch. Jobs and views end with their session, so they are opened again. */
#include <inttypes.h>
#include <string.h>

#include "client/lib/parcel.h"
#include "client/lib/view.h"

bool client_reconnects(const tomod_client *client) {
    return client->options.reconnect_s > 0 && client->session_number > 0 && !client->daemon.pid &&
           !client->is_leaving;
}

void client_lose_session(tomod_client *client, const struct error *reason) {
    if (!client_reconnects(client) || reason->status != STATUS_DISCONNECTED) {
        client_fail(client, reason);
        return;
    }
    client->session[0] = 0;
    client->session_number++;
    for (int i = 0; i < client->link_count; i++)
        client->links[i].joined = false;
    for (tomod_job *job = client->jobs; job; job = job->next)
        job->id = job->reopening = 0;
    for (tomod_view *view = client->views; view; view = view->next)
        view->id = view->reopening = 0;
    client_notify(client);
}

void client_begin_session(tomod_client *client, const json_t *welcome) {
    const char *epoch = message_text(welcome, "epoch");
    const bool is_new_epoch = !epoch[0] || strcmp(epoch, client->epoch) != 0;
    if (is_new_epoch) {
        client->epoch_number++;
        client->highest_lost_scan = client->highest_scan;
        json_decref(client->reused_scans);
        client->reused_scans = json_array();
    }
    client->session_number++;
    client->daemon_is_stopping = false;
    snprintf(client->epoch, sizeof client->epoch, "%s", epoch);
    snprintf(client->session, sizeof client->session, "%s", message_text(welcome, "session"));
    scans_reopen(client);
    watch_reopen(client, is_new_epoch);
    parcels_drop_lost(client);
    for (tomod_job *job = client->jobs; job; job = job->next)
        job_reopen(job);
    for (tomod_view *view = client->views; view; view = view->next)
        view_reopen(view);
}

bool client_is_reopening(const tomod_client *client) {
    bool found = false;
    for (const tomod_job *job = client->jobs; job; job = job->next)
        found |= job->reopening > 0;
    for (const tomod_view *view = client->views; view; view = view->next)
        found |= view->reopening > 0;
    return found;
}

static bool may_mean_lost_scan(const tomod_client *client, int64_t id) {
    for (size_t i = 0; i < json_array_size(client->reused_scans); i++)
        if (json_integer_value(json_array_get(client->reused_scans, i)) == id)
            return false;
    return id > 0 && id <= client->highest_lost_scan;
}

void client_note_scan_id(tomod_client *client, int64_t id) {
    if (may_mean_lost_scan(client, id))
        json_array_append_new(client->reused_scans, json_integer(id));
    client->highest_scan = max64(client->highest_scan, id);
}

bool client_vouch_for_id(tomod_client *client, struct call *call, const char *field, struct error *error) {
    json_t *value = json_object_get(call->request, field);
    int64_t id = 0;
    if (!value ||
        !field_set(&(struct field){field, FIELD_INTEGER, 0, "none", .max = MAX_ID}, &id, value, error) ||
        id <= 0)
        return true; /* the daemon says what is wrong with it */
    pthread_mutex_lock(&client->mutex);
    const bool ok = !may_mean_lost_scan(client, id);
    if (ok)
        client_note_scan_id(client, id);
    if (!call->proviso.counter)
        call->proviso = (struct proviso){&client->epoch_number, client->epoch_number};
    pthread_mutex_unlock(&client->mutex);
    return ok || fail(error, STATUS_ABORTED, "%s is %" PRId64 ", but " SCAN_IS_LOST, field, id);
}

bool client_take_reopening(tomod_client *client, const json_t *answer) {
    const int64_t id = message_integer(answer, "id");
    for (tomod_job *job = client->jobs; id && job; job = job->next)
        if (job->reopening == id) {
            job_take_reopening(job, answer);
            return true;
        }
    for (tomod_view *view = client->views; id && view; view = view->next)
        if (view->reopening == id) {
            view_take_reopening(view, answer);
            return true;
        }
    /* Its handle was closed meanwhile. */
    if (json_object_get(answer, "job"))
        client_post(client, json_pack("{ss sO}", "type", "close_job", "job", json_object_get(answer, "job")));
    if (json_object_get(answer, "view"))
        client_post(client,
                    json_pack("{ss sO}", "type", "close_view", "view", json_object_get(answer, "view")));
    return false;
}
