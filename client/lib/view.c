#include "client/lib/view.h"

#include <stdlib.h>

#include "client/lib/scan.h"

/* Enough for 2048 pixels a side. A larger one comes by socket. */
#define FIRST_PICTURE_BYTES (16 * MIB)

static tomod_view *view_of(tomod_client *client, const json_t *message) {
    tomod_view *view = client->views;
    while (view && (!view->id || view->id != message_integer(message, "view")))
        view = view->next;
    return view;
}

static void ask_for_picture(tomod_view *view, bool again) {
    json_t *request =
        json_pack("{ss sI sb}", "type", "read_view", "view", (json_int_t)view->id, "again", again);
    if (range_count(view->room) > 0)
        json_object_update_new(request, json_pack("{sI sI sI}", "ring", (json_int_t)view->client->pictures.id,
                                                  "offset", (json_int_t)view->room.first, "space_bytes",
                                                  (json_int_t)range_count(view->room)));
    link_post(&view->client->links[0], request, NULL, 0);
    json_decref(request);
}

/* Empty if the picture is to come by socket. */
static struct range take_room(tomod_client *client, int64_t bytes) {
    const int64_t offset = bytes < LEAST_SHARED_PICTURE_BYTES || !ring_is_shared(client, &client->pictures)
                               ? -1
                               : extents_take(&client->picture_space, bytes);
    return offset < 0 ? (struct range){0, 0} : (struct range){offset, offset + bytes};
}

static void give_room(tomod_client *client, struct range *room) {
    if (range_count(*room) > 0)
        extents_give(&client->picture_space, room->first, range_count(*room));
    *room = (struct range){0, 0};
}

static void spare(tomod_client *client, struct held_slice *held) {
    if (!held)
        return;
    give_room(client, &held->room);
    free((char *)held->picture.json);
    held->picture.json = NULL;
    held->next = client->spare_slices;
    client->spare_slices = held;
}

static void keep_as_newest(tomod_view *view, struct held_slice *held, const json_t *header) {
    struct error ignored;
    char *json;
    const int64_t revision = view->earlier_changes + message_integer(header, "revision");
    json_t *described = json_deep_copy(header);
    json_object_set_new(described, "revision", json_integer(revision));
    if (!give_json(described, &json, &ignored)) {
        spare(view->client, held);
        return;
    }
    held->picture =
        (tomod_picture){held->slice.width,
                        held->slice.height,
                        held->slice.pixels,
                        revision,
                        message_integer(header, "scan"),
                        message_integer(header, "frames"),
                        message_integer(header, "first_frame"),
                        message_integer(header, "last_frame"),
                        json_number_value(json_object_get(json_object_get(header, "settings"), "center")),
                        json};
    spare(view->client, view->newest);
    view->newest = held;
    view->failure.status = STATUS_OK;
    client_notify(view->client);
}

bool views_take_picture(struct link *link, const json_t *header) {
    tomod_client *client = link->client;
    tomod_view *view = view_of(client, header);
    struct held_slice *held = link->assembling;
    if (!view)
        return true;
    const int64_t bytes = held->slice.width * held->slice.height * (int64_t)sizeof(float);
    if (!json_object_get(header, "offset")) {
        give_room(client, &view->room);
    } else if (message_integer(header, "offset") == view->room.first && bytes <= range_count(view->room)) {
        held->room = view->room;
        held->slice.pixels = client->pictures.segment.base + view->room.first;
    } else {
        return false;
    }
    link->assembling = NULL;
    keep_as_newest(view, held, header);
    view->room = take_room(client, bytes); /* the next is most likely as large */
    ask_for_picture(view, false);
    return true;
}

void views_take_event(tomod_client *client, const json_t *event) {
    tomod_view *view = view_of(client, event);
    if (view && message_is(event, "view_failed"))
        message_to_error(event, &view->failure);
}

void views_resume(tomod_client *client) {
    for (tomod_view *view = client->views; view; view = view->next)
        if (view->id)
            ask_for_picture(view, true);
}

void view_reopen(tomod_view *view) {
    tomod_client *client = view->client;
    give_room(client, &view->room);
    if (message_integer(view->open_request, "scan") && view->epoch_number != client->epoch_number) {
        error_set(&view->failure, STATUS_ABORTED, SCAN_IS_LOST);
        return;
    }
    view->earlier_changes = view->changes;
    view->reopening = ++client->last_id;
    json_object_set_new(view->open_request, "id", json_integer(view->reopening));
    link_post(&client->links[0], view->open_request, NULL, 0);
}

void view_take_reopening(tomod_view *view, const json_t *answer) {
    view->reopening = 0;
    view->id = message_integer(answer, "view");
    if (view->id)
        ask_for_picture(view, false);
    else
        message_to_error(answer, &view->failure);
}

static void enlist(void *context, const json_t *reply) {
    tomod_view *view = context;
    view->id = message_integer(reply, "view");
    view->epoch_number = view->client->epoch_number;
    view->next = view->client->views;
    view->client->views = view;
    view->room = take_room(view->client, FIRST_PICTURE_BYTES);
    ask_for_picture(view, false);
}

tomod_status tomod_view_open(tomod_view **out, tomod_client *client, int64_t scan_id,
                             const tomod_options *options, tomod_error *out_error) {
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    tomod_view *view = *out = calloc(1, sizeof *view);
    if (!view)
        return conclude(false, &error, out_error);
    view->client = client;
    ring_prepare_pictures(client);
    view->open_request = json_pack("{ss sI sI so}", "type", "open_view", "scan", (json_int_t)scan_id,
                                   "band_bytes", (json_int_t)BAND_BYTES, "options",
                                   options ? json_deep_copy(options->values) : json_object());
    struct call call = {json_deep_copy(view->open_request), .hook = enlist, .context = view};
    const bool ok =
        client_vouch_for_id(client, &call, "scan", &error) && client_make_call(client, &call, &error);
    json_decref(call.request);
    json_decref(call.reply);
    if (!ok) {
        json_decref(view->open_request);
        free(view);
        *out = NULL;
    }
    return conclude(ok, &error, out_error);
}

static void note_change(void *context, const json_t *reply) {
    tomod_view *view = context;
    (void)reply;
    view->changes++;
    json_object_update_new(json_object_get(view->open_request, "options"),
                           json_deep_copy(json_object_get(view->client->call->request, "options")));
}

static bool try_change(tomod_view *view, const tomod_options *options, bool *has_lapsed,
                       struct error *error) {
    tomod_client *client = view->client;
    const struct deadline deadline = deadline_in(client, -1);
    bool ok = true;
    pthread_mutex_lock(&client->mutex);
    while (ok && (view->reopening || !client->session[0]))
        ok = client_wait(client, deadline, "the daemon to come back", error);
    ok = ok && (view->id || fail(error, STATUS_ABORTED, "the view's scan is gone"));
    struct call call = {ok ? json_pack("{ss sI so*}", "type", "change_view", "view", (json_int_t)view->id,
                                       "options", options ? json_deep_copy(options->values) : NULL)
                           : NULL,
                        .hook = note_change, .context = view,
                        .proviso = {&client->session_number, client->session_number}};
    pthread_mutex_unlock(&client->mutex);
    ok = ok && client_make_call(client, &call, error);
    json_decref(call.request);
    json_decref(call.reply);
    *has_lapsed = call.has_lapsed;
    return ok;
}

tomod_status tomod_view_change(tomod_view *view, const tomod_options *options, tomod_error *out_error) {
    struct error error;
    bool ok, has_lapsed;
    do
        ok = try_change(view, options, &has_lapsed, &error);
    while (has_lapsed);
    return conclude(ok, &error, out_error);
}

void tomod_view_close(tomod_view *view) {
    if (!view)
        return;
    tomod_client *client = view->client;
    pthread_mutex_lock(&client->mutex);
    tomod_view **at = &client->views;
    while (*at != view)
        at = &(*at)->next;
    *at = view->next;
    const int64_t session_number = client->session_number;
    pthread_mutex_unlock(&client->mutex);
    client_close_own(client, "close_view", "view", view->id, session_number);
    /* Only now, since the daemon could until now have begun another picture there. */
    pthread_mutex_lock(&client->mutex);
    give_room(client, &view->room);
    if (view->newest)
        give_room(client, &view->newest->room);
    for (struct held_slice *held = view->lent; held; held = held->next)
        give_room(client, &held->room);
    pthread_mutex_unlock(&client->mutex);
    held_slices_free(view->newest);
    held_slices_free(view->lent);
    json_decref(view->open_request);
    free(view);
}

tomod_status tomod_view_read(tomod_view *view, const tomod_picture **out, int timeout_ms,
                             tomod_error *out_error) {
    const struct deadline deadline = deadline_in(view->client, timeout_ms);
    struct error error;
    pthread_mutex_lock(&view->client->mutex);
    while (!view->newest && view->failure.status == STATUS_OK &&
           client_wait(view->client, deadline,
                       "a picture: there is a new one when frames arrive or the view changes", &error))
        continue;
    struct held_slice *held = view->newest;
    if (held) {
        view->newest = NULL;
        held->next = view->lent;
        view->lent = held;
    } else if (view->failure.status != STATUS_OK) {
        error = view->failure;
        view->failure.status = STATUS_OK;
    }
    pthread_mutex_unlock(&view->client->mutex);
    *out = held ? &held->picture : NULL;
    return conclude(held, &error, out_error);
}

void tomod_view_release(tomod_view *view, const tomod_picture *picture) {
    pthread_mutex_lock(&view->client->mutex);
    struct held_slice **at = &view->lent;
    while (*at && &(*at)->picture != picture)
        at = &(*at)->next;
    struct held_slice *held = *at;
    if (held)
        *at = held->next;
    spare(view->client, held);
    pthread_mutex_unlock(&view->client->mutex);
}
