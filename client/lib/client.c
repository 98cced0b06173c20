/* Waiting, failing, and requests with their replies. */
#include "client/lib/client.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "client/lib/parcel.h"
#include "client/lib/projector.h"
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
    const double seconds =
        timeout_ms < 0 ? client->options.timeout_s + client->options.reconnect_s : 1e-3 * timeout_ms;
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

void client_post(tomod_client *client, json_t *request) {
    link_post(&client->links[0], request, NULL, 0);
    json_decref(request);
}

static bool proviso_holds(const struct call *call) {
    return !call->proviso.counter || *call->proviso.counter == call->proviso.value;
}

static bool check_proviso(struct call *call, struct error *error) {
    call->has_lapsed = !proviso_holds(call);
    return !call->has_lapsed || fail(error, STATUS_ABORTED, SCAN_IS_LOST);
}

static bool exchange(tomod_client *client, struct call *call, struct error *error) {
    /* The connection has its own limit, and gives the better message. */
    const double seconds = 2 * client->options.timeout_s + client->options.reconnect_s;
    const struct deadline deadline = {now_s() + seconds, seconds};
    while (client->call)
        if (!client_wait(client, deadline, "another request's reply", error))
            return false;
    if (!check_proviso(call, error))
        return false;
    json_object_set_new(call->request, "id", json_integer(++client->last_id));
    json_object_del(call->request, "retry");
    client->call = call;
    link_post_call(&client->links[0], call);
    while (!call->reply && check_proviso(call, error) &&
           client_wait(client, deadline, "the daemon's reply", error))
        continue;
    client->call = NULL;
    client_notify(client);
    if (message_is(call->reply, "error"))
        message_to_error(call->reply, error);
    return message_is(call->reply, "reply");
}

/* A daemon that is stopping refuses new scans and jobs, which the next one will take. */
static bool await_next_daemon(tomod_client *client, const struct call *call, struct error *error) {
    if (!json_is_true(json_object_get(call->reply, "stopping")) || !client_reconnects(client))
        return false;
    const struct deadline deadline = deadline_in(client, -1);
    while (client->daemon_is_stopping)
        if (!client_wait(client, deadline, "the daemon to stop and start again", error))
            return false;
    return true;
}

bool client_make_call(tomod_client *client, struct call *call, struct error *error) {
    if (!call->request)
        return fail(error, STATUS_INVALID, "text must be UTF-8, and numbers finite");
    bool ok;
    pthread_mutex_lock(&client->mutex);
    do {
        json_decref(call->reply);
        call->reply = NULL;
        ok = client_is_sound(client, error) && exchange(client, call, error);
    } while (!ok && await_next_daemon(client, call, error));
    pthread_mutex_unlock(&client->mutex);
    if (!ok) {
        json_decref(call->reply);
        call->reply = NULL;
    }
    return ok;
}

bool client_call(tomod_client *client, json_t *request, json_t **reply, reply_hook *hook, void *context,
                 struct error *error) {
    struct call call = {request, .hook = hook, .context = context};
    const bool ok = client_make_call(client, &call, error);
    json_decref(request);
    if (reply)
        *reply = json_incref(call.reply);
    json_decref(call.reply);
    return ok;
}

void client_close_own(tomod_client *client, const char *request, const char *noun, int64_t id,
                      int64_t session_number) {
    struct error ignored;
    struct call call = {json_pack("{ss sI}", "type", request, noun, (json_int_t)id),
                        .proviso = {&client->session_number, session_number}};
    if (id)
        client_make_call(client, &call, &ignored);
    json_decref(call.request);
    json_decref(call.reply);
}

static void take_answer(tomod_client *client, json_t *answer) {
    struct call *call = client->call;
    if (!call || call->reply || message_integer(answer, "id") != message_integer(call->request, "id")) {
        if (!projectors_take_answer(client, answer) && !client_take_reopening(client, answer))
            parcels_take_answer(client, answer);
        return;
    }
    call->reply = json_incref(answer);
    if (call->hook && message_is(answer, "reply"))
        call->hook(call->context, answer);
}

void client_take_frame(tomod_client *client, const json_t *reply, const void *frame, int64_t bytes) {
    struct call *call = client->call;
    if (call && call->wanted && bytes == call->bytes &&
        message_integer(reply, "id") == message_integer(call->request, "id")) {
        memcpy(call->wanted, frame, (size_t)bytes);
        call->wanted = NULL;
    }
}

void client_take_message(tomod_client *client, json_t *message) {
    if (message_is(message, "goodbye") || strcmp(message_text(message, "code"), "disconnected") == 0) {
        struct error reason;
        message_to_error(message, &reason);
        client_lose_session(client, &reason);
    } else if (message_is(message, "stopping")) {
        client->daemon_is_stopping = true;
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
    if (link == client->links && client->call && !client->call->reply && proviso_holds(client->call)) {
        json_object_set_new(client->call->request, "retry", json_true());
        link_post_call(link, client->call);
    }
    client->watch_news++;
    parcels_resend(client, link);
    jobs_resume(client);
    views_resume(client);
    if (link == client->links)
        projectors_resume(client);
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
