/* Waiting, failing, and requests with their replies. */
#include "client/lib/client.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "client/lib/parcel.h"
#include "client/lib/view.h"

_Static_assert((int)TOMOD_SYSTEM == STATUS_SYSTEM && STATUS_SYSTEM + 1 == STATUS_COUNT,
               "the codes must agree");

const char *tomod_version(void) {
    return TOMOD_VERSION;
}

const char *tomod_status_name(tomod_status status) {
    return status_name((enum status)status);
}

void tomod_free(char *text) {
    free(text);
}

tomod_status conclude(bool ok, const struct error *error, tomod_error *out) {
    const tomod_status code = ok ? TOMOD_OK : (tomod_status)error->status;
    if (out) {
        out->code = code;
        snprintf(out->text, sizeof out->text, "%s", ok ? "" : error->text);
    }
    return code;
}

bool give_json(json_t *message, char **out, struct error *error) {
    json_object_del(message, "type");
    json_object_del(message, "id");
    *out = json_dumps(message, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_decref(message);
    return *out || fail(error, STATUS_NO_MEMORY, "out of memory");
}

struct deadline deadline_in(const tomod_client *client, int timeout_ms) {
    const double seconds = timeout_ms < 0 ? client->options.timeout_s : 1e-3 * timeout_ms;
    return (struct deadline){now_s() + seconds, seconds};
}

bool client_is_sound(const tomod_client *client, struct error *error) {
    if (client->failure.status != STATUS_OK)
        *error = client->failure;
    return client->failure.status == STATUS_OK;
}

bool client_wait(tomod_client *client, struct deadline deadline, const char *waiting_for,
                 struct error *error) {
    if (!client_is_sound(client, error))
        return false;
    if (deadline.seconds == 0)
        return fail(error, STATUS_AGAIN, "the call would wait for %s", waiting_for);
    if (now_s() >= deadline.at)
        return fail(error, STATUS_TIMEOUT, "timed out after %g s waiting for %s", deadline.seconds,
                    waiting_for);
    const struct timespec until = {(time_t)deadline.at, (long)(fmod(deadline.at, 1) * 1e9)};
    pthread_cond_clockwait(&client->changed, &client->mutex, CLOCK_MONOTONIC, &until);
    return true;
}

void client_notify(tomod_client *client) {
    pthread_cond_broadcast(&client->changed);
    if (client->event_fd_is_used)
        eventfd_write(client->event_fd, 1);
}

void client_fail(tomod_client *client, const struct error *reason) {
    if (client->failure.status == STATUS_OK)
        client->failure = *reason;
    client_notify(client);
}

int tomod_event_fd(tomod_client *client) {
    pthread_mutex_lock(&client->mutex);
    client->event_fd_is_used = true;
    client_notify(client);
    pthread_mutex_unlock(&client->mutex);
    return client->event_fd;
}

static bool exchange(tomod_client *client, struct call *call, struct error *error) {
    /* The connection has its own limit, and gives the better message. */
    const struct deadline deadline = deadline_in(client, (int)(2000 * client->options.timeout_s));
    while (client->call)
        if (!client_wait(client, deadline, "another request's reply", error))
            return false;
    json_object_set_new(call->request, "id", json_integer(++client->last_id));
    client->call = call;
    link_post(&client->links[0], call->request, NULL, 0);
    while (!call->reply && client_wait(client, deadline, "the daemon's reply", error))
        continue;
    client->call = NULL;
    client_notify(client);
    if (message_is(call->reply, "error"))
        message_to_error(call->reply, error);
    return message_is(call->reply, "reply");
}

bool client_call(tomod_client *client, json_t *request, json_t **reply, reply_hook *hook, void *context,
                 struct error *error) {
    if (!request)
        return fail(error, STATUS_INVALID, "text must be UTF-8, and numbers finite");
    struct call call = {request, NULL, hook, context};
    pthread_mutex_lock(&client->mutex);
    const bool ok = client_is_sound(client, error) && exchange(client, &call, error);
    pthread_mutex_unlock(&client->mutex);
    json_decref(request);
    if (reply)
        *reply = ok ? json_incref(call.reply) : NULL;
    json_decref(call.reply);
    return ok;
}

static void take_answer(tomod_client *client, json_t *answer) {
    struct call *call = client->call;
    if (!call || call->reply || message_integer(answer, "id") != message_integer(call->request, "id")) {
        parcels_take_answer(client, answer);
        return;
    }
    call->reply = json_incref(answer);
    if (call->hook && message_is(answer, "reply"))
        call->hook(call->context, answer);
}

void client_take_message(tomod_client *client, json_t *message) {
    if (message_is(message, "goodbye") || strcmp(message_text(message, "code"), "disconnected") == 0) {
        struct error reason;
        message_to_error(message, &reason);
        client_fail(client, &reason);
    } else if (message_is(message, "reply") || message_is(message, "error")) {
        take_answer(client, message);
    } else if (json_object_get(message, "job")) {
        jobs_take_event(client, message);
    } else if (json_object_get(message, "view")) {
        views_take_event(client, message);
    } else {
        scans_take_event(client, message);
    }
    client_notify(client);
}

void client_resume(tomod_client *client, struct link *link) {
    if (link == client->links && client->call && !client->call->reply) {
        json_object_set_new(client->call->request, "retry", json_true());
        link_post(link, client->call->request, NULL, 0);
    }
    client->watch_news++;
    parcels_resend(client, link);
    jobs_resume(client);
    views_resume(client);
    client_notify(client);
}

tomod_status tomod_get_status(tomod_client *client, char **out_json, tomod_error *out_error) {
    struct error error;
    json_t *reply;
    *out_json = NULL;
    const bool ok = client_call(client, json_pack("{ss}", "type", "status"), &reply, NULL, NULL, &error) &&
                    give_json(reply, out_json, &error);
    return conclude(ok, &error, out_error);
}
