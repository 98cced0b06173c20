#include "client/lib/scan.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/lib/parcel.h"
#include "proto/pixels.h"
#include "proto/plan/poses.h"

#define REOPEN_US 20000
/* That fit one header. */
#define MOST_NUMBERS (1 << 18)

bool add_numbers(json_t *request, const char *name, const double *numbers, int64_t count,
                 struct error *error) {
    json_t *array = json_array();
    if (json_object_set_new(request, name, array) != 0)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t i = 0; i < count; i++)
        if (json_array_append_new(array, json_real(numbers[i])) != 0)
            return fail(error, STATUS_INVALID, "%s[%" PRId64 "] is %g", name, i, numbers[i]);
    return true;
}

bool scan_is_sound(const tomod_scan *scan, struct error *error) {
    if (scan->failure.status != STATUS_OK)
        *error = scan->failure;
    return scan->failure.status == STATUS_OK && client_is_sound(scan->client, error);
}

void scans_take_event(tomod_client *client, const json_t *event) {
    client->watch_news += message_is(event, "scan_over");
    for (tomod_scan *scan = client->scans; scan; scan = scan->next)
        if (scan->id != message_integer(event, "scan") || scan->epoch_number != client->epoch_number)
            continue;
        else if (message_is(event, "window"))
            scan->end_row = message_integer(event, "end_row");
        else if (json_object_get(event, "code"))
            message_to_error(event, &scan->failure);
}

void scans_reopen(tomod_client *client) {
    for (tomod_scan *scan = client->scans; scan; scan = scan->next)
        if (scan->epoch_number != client->epoch_number)
            error_set(&scan->failure, STATUS_ABORTED, SCAN_IS_LOST);
        else if (scan->is_fed_here && scan->end_row > scan->window_rows)
            error_set(&scan->failure, STATUS_ABORTED,
                      "the streamed scan's first rows went with its session: send it again");
        else if (scan->is_fed_here)
            client_post(client, json_pack("{ss sI}", "type", "resume_scan", "scan", (json_int_t)scan->id));
}

static void enlist(void *context, const json_t *reply) {
    tomod_scan *scan = context;
    const bool opened_here = json_object_get(reply, "evicted") || json_object_get(reply, "silent_s");
    scan->id = message_integer(reply, "scan");
    if (!scan->id)
        return;
    scan->description = json_deep_copy(reply);
    client_note_scan_id(scan->client, scan->id);
    client_note_scan_id(scan->client, message_integer(reply, "flats_from"));
    scan->epoch_number = scan->client->epoch_number;
    scan->is_fed_here = opened_here;
    scan->is_rolling = strcmp(message_text(reply, "kind"), "ring") == 0;
    snprintf(scan->name, sizeof scan->name, "%s", message_text(reply, "name"));
    scan->shape =
        (tomod_scan_shape){TOMOD_SCAN_SHAPE_INIT,
                           .frames = message_integer(reply, "frames"),
                           .rows = message_integer(reply, "rows"),
                           .columns = message_integer(reply, "columns"),
                           .type = (tomod_type)pixel_type_from_name(message_text(reply, "pixel_type")),
                           .flats = message_integer(reply, "flats"),
                           .darks = message_integer(reply, "darks")};
    scan->window_rows = message_integer(reply, "end_row") - message_integer(reply, "first_row");
    scan->end_row = opened_here ? message_integer(reply, "end_row") : scan->shape.rows;
    scan->next = scan->client->scans;
    scan->client->scans = scan;
}

bool scan_make_handle(tomod_scan **out, tomod_client *client, json_t *request, const double *poses,
                      struct error *error) {
    tomod_scan *scan = calloc(1, sizeof *scan);
    if (!scan) {
        json_decref(request);
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    }
    scan->client = client;
    struct call call = {
        request, .hook = enlist, .context = scan, .numbers = poses,
        .bytes = poses ? message_integer(request, "frames") * POSE_NUMBERS * (int64_t)sizeof *poses : 0};
    const bool ok =
        client_vouch_for_id(client, &call, "flats_from", error) && client_make_call(client, &call, error);
    json_decref(request);
    json_decref(call.reply);
    if (scan->id)
        *out = scan;
    else
        free(scan);
    return ok;
}

/* The scan's own options are fields of the request; all other names are taken for settings. */
static bool add_options(json_t *request, const tomod_options *options, struct error *error) {
    json_t *settings = json_object(), *value;
    const char *name;
    json_object_set_new(request, "settings", settings);
    json_object_foreach(options ? options->values : NULL, name, value) {
        if (strcmp(name, "metadata") == 0) {
            const char *text = json_string_value(value);
            if (json_object_set_new(request, name, text ? json_loads(text, 0, NULL) : NULL) != 0)
                return fail(error, STATUS_INVALID, "metadata must be a JSON object");
        } else {
            const bool own = fields_find(open_scan_fields, name) && !json_object_get(request, name);
            json_object_set_new(own ? request : settings, name, json_deep_copy(value));
        }
    }
    return true;
}

/* The daemon says "again" while memory is on its way back. */
static bool open_patiently(tomod_scan **out, tomod_client *client, json_t *request, const double *poses,
                           struct error *error) {
    const struct deadline deadline = deadline_in(client, (int)(1000 * client->options.timeout_s));
    while (!scan_make_handle(out, client, json_deep_copy(request), poses, error)) {
        if (error->status != STATUS_AGAIN)
            return false;
        if (now_s() >= deadline.at)
            return fail(error, STATUS_NO_MEMORY, "%s", error->text);
        usleep(REOPEN_US);
    }
    return true;
}

/* A daemon may have opened the scan and died before its reply. */
static bool add_token(tomod_client *client, json_t *request, struct error *error) {
    char token[SESSION_TOKEN_LENGTH + 1];
    pthread_mutex_lock(&client->mutex);
    const bool wanted = client_reconnects(client) && client->epoch[0];
    pthread_mutex_unlock(&client->mutex);
    if (wanted && !token_make(token, error))
        return false;
    if (wanted)
        json_object_set_new(request, "token", json_string(token));
    return true;
}

static tomod_status set_angles_of_new(tomod_scan **scan, const double *angles_rad, tomod_error *out_error) {
    const tomod_status status = tomod_scan_set_angles(*scan, angles_rad, out_error);
    if (status != TOMOD_OK) {
        tomod_scan_delete(*scan, NULL);
        tomod_scan_close(*scan);
        *scan = NULL;
    }
    return status;
}

tomod_status tomod_scan_open(tomod_scan **out, tomod_client *client, const tomod_scan_shape *shape,
                             const tomod_options *options, tomod_error *out_error) {
    struct error error;
    *out = NULL;
    if (shape->size < offsetof(tomod_scan_shape, poses))
        return conclude(fail(&error, STATUS_INVALID, "the shape needs TOMOD_SCAN_SHAPE_INIT"), &error,
                        out_error);
    if (!pixel_type_check((int)shape->type, &error))
        return conclude(false, &error, out_error);
    /* The daemon refuses other counts of frames, and names the limit. */
    const bool is_sound = shape->size >= sizeof *shape && shape->frames > 0 && shape->frames <= MAX_FRAMES;
    const double *poses = is_sound ? shape->poses : NULL;
    json_t *request = json_pack("{ss sI sI sI ss sI sI}", "type", "open_scan", "frames",
                                (json_int_t)shape->frames, "rows", (json_int_t)shape->rows, "columns",
                                (json_int_t)shape->columns, "pixel_type", pixel_type_names[shape->type],
                                "flats", (json_int_t)shape->flats, "darks", (json_int_t)shape->darks);
    bool ok = add_token(client, request, &error) && add_options(request, options, &error);
    const bool angles_follow = shape->angles_rad && shape->frames > MOST_NUMBERS;
    if (ok && shape->angles_rad && !angles_follow)
        ok = add_numbers(request, "angles_rad", shape->angles_rad, shape->frames, &error);
    ok = ok && ring_prepare_input(client, &error) && open_patiently(out, client, request, poses, &error);
    json_decref(request);
    return ok && angles_follow ? set_angles_of_new(out, shape->angles_rad, out_error)
                               : conclude(ok, &error, out_error);
}

tomod_status tomod_scan_find(tomod_scan **out, tomod_client *client, int64_t id, const char *name,
                             tomod_error *out_error) {
    struct error error;
    *out = NULL;
    json_t *request = id ? json_pack("{ss sI}", "type", "find_scan", "scan", (json_int_t)id)
                         : json_pack("{ss ss}", "type", "find_scan", "name", name ? name : "");
    return conclude(scan_make_handle(out, client, request, NULL, &error), &error, out_error);
}

tomod_status tomod_scan_resume(tomod_scan **out, tomod_client *client, const char *source,
                               tomod_error *out_error) {
    struct error error;
    *out = NULL;
    json_t *request = json_pack("{ss ss}", "type", "resume_scan", "source", source ? source : "");
    return conclude(scan_make_handle(out, client, request, NULL, &error), &error, out_error);
}

tomod_status tomod_scan_describe(const tomod_scan *scan, char **out_json, tomod_error *out_error) {
    struct error error;
    return conclude(give_json(json_deep_copy(scan->description), out_json, &error), &error, out_error);
}

/* Takes over `members`, which is NULL if they could not be made. */
static tomod_status ask(tomod_scan *scan, const char *type, json_t *members, tomod_error *out_error) {
    struct error error;
    json_object_set_new(members, "type", json_string(type));
    json_object_set_new(members, "scan", json_integer(scan->id));
    struct call call = {members, .proviso = {&scan->client->epoch_number, scan->epoch_number}};
    const bool ok = client_make_call(scan->client, &call, &error);
    json_decref(members);
    json_decref(call.reply);
    return conclude(ok, &error, out_error);
}

void scan_free_handle(tomod_scan *scan) {
    parcels_forget_scan(scan);
    tomod_scan **at = &scan->client->scans;
    while (*at != scan)
        at = &(*at)->next;
    *at = scan->next;
    json_decref(scan->description);
    free(scan);
}

void tomod_scan_close(tomod_scan *scan) {
    if (!scan)
        return;
    tomod_client *client = scan->client;
    tomod_scan_flush(scan, -1, NULL);
    if (scan->watched)
        ask(scan, "release_scan", scan->is_put_off ? json_pack("{sb}", "later", true) : json_object(), NULL);
    pthread_mutex_lock(&client->mutex);
    scan_free_handle(scan);
    pthread_mutex_unlock(&client->mutex);
}

int64_t tomod_scan_id(const tomod_scan *scan) {
    return scan->id;
}

const char *tomod_scan_name(const tomod_scan *scan) {
    return scan->name;
}

const tomod_scan_shape *tomod_scan_get_shape(const tomod_scan *scan) {
    return &scan->shape;
}

int64_t tomod_scan_window_rows(const tomod_scan *scan) {
    return scan->window_rows;
}

tomod_status tomod_scan_end(tomod_scan *scan, int timeout_ms, tomod_error *out_error) {
    const tomod_status flushed = tomod_scan_flush(scan, timeout_ms, out_error);
    return flushed == TOMOD_OK ? ask(scan, "end_scan", json_object(), out_error) : flushed;
}

/* An array that a request has by name. A list of them ends with one that has no name. */
struct per_frame {
    const char *name;
    const double *numbers;
};

static tomod_status set_for_each_frame(tomod_scan *scan, const char *type, const struct per_frame *arrays,
                                       tomod_error *out_error) {
    struct error error;
    const int64_t frames = scan->shape.frames, most = arrays[1].name ? MOST_NUMBERS / 2 : MOST_NUMBERS;
    for (const struct per_frame *array = arrays; array->name; array++)
        for (int64_t i = 0; i < frames; i++)
            if (!isfinite(array->numbers[i]))
                return conclude(
                    fail(&error, STATUS_INVALID, "%s[%" PRId64 "] is %g", array->name, i, array->numbers[i]),
                    &error, out_error);
    tomod_status status = TOMOD_OK;
    for (int64_t first = 0; status == TOMOD_OK && first < frames; first += most) {
        json_t *members = frames > most ? json_pack("{sI}", "first_frame", (json_int_t)first) : json_object();
        for (const struct per_frame *array = arrays; array->name; array++)
            if (!add_numbers(members, array->name, array->numbers + first, min64(most, frames - first),
                             &error)) {
                json_decref(members);
                return conclude(false, &error, out_error);
            }
        status = ask(scan, type, members, out_error);
    }
    return status;
}

tomod_status tomod_scan_set_angles(tomod_scan *scan, const double *angles_rad, tomod_error *out_error) {
    return set_for_each_frame(scan, "set_angles", (struct per_frame[]){{"angles_rad", angles_rad}, {0}},
                              out_error);
}

tomod_status tomod_scan_set_shifts(tomod_scan *scan, const double *shifts_columns, tomod_error *out_error) {
    return set_for_each_frame(scan, "set_shifts",
                              (struct per_frame[]){{"shifts_columns", shifts_columns}, {0}}, out_error);
}

tomod_status tomod_scan_set_shifts_2d(tomod_scan *scan, const double *shifts_columns,
                                      const double *shifts_rows, tomod_error *out_error) {
    const struct per_frame arrays[] = {{"shifts_columns", shifts_columns}, {"shifts_rows", shifts_rows}, {0}};
    return set_for_each_frame(scan, "set_shifts", arrays, out_error);
}

tomod_status tomod_scan_abort(tomod_scan *scan, const char *reason, tomod_error *out_error) {
    return ask(scan, "abort_scan", reason ? json_pack("{ss}", "reason", reason) : json_object(), out_error);
}

tomod_status tomod_scan_delete(tomod_scan *scan, tomod_error *out_error) {
    return ask(scan, "delete_scan", json_object(), out_error);
}

tomod_status tomod_scan_warn(tomod_scan *scan, const char *code, const char *text, tomod_error *out_error) {
    struct error error = {STATUS_INVALID, "a warning needs a code and a text, in UTF-8"};
    json_t *members = json_pack("{ss ss}", "code", code, "text", text);
    return members ? ask(scan, "warn_scan", members, out_error) : conclude(false, &error, out_error);
}

tomod_status tomod_source_tune(tomod_client *client, const char *source, const tomod_options *settings,
                               tomod_error *out_error) {
    struct error error = {STATUS_INVALID, "a source needs a name, in UTF-8"};
    struct call call = {.request = json_pack("{ss ss so*}", "type", "tune_source", "source", source,
                                             "settings", settings ? json_deep_copy(settings->values) : NULL)};
    const bool ok = call.request && client_make_call(client, &call, &error);
    json_decref(call.request);
    json_decref(call.reply);
    return conclude(ok, &error, out_error);
}
