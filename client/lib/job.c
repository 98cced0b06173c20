#include "client/lib/job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/gpu_memory.h"
#include "client/lib/scan.h"
#include "proto/pixels.h"

/* More makes a long job quicker, but takes longer to set up than a single job gains. */
#define DEFAULT_OUTPUT_BYTES (2 * GIB)

tomod_job *job_find(tomod_client *client, int64_t id) {
    tomod_job *job = client->jobs;
    while (job && (!id || job->id != id))
        job = job->next;
    return job;
}

void job_acknowledge(tomod_job *job, int64_t slice) {
    if (job->id)
        client_post(job->client, json_pack("{ss sI sI}", "type", "ack", "job", (json_int_t)job->id, "slice",
                                           (json_int_t)slice));
}

static void abandon(tomod_job *job, const char *reason) {
    error_set(&job->failure, STATUS_ABORTED, "the job cannot be taken up again: %s", reason);
    if (job->id)
        client_post(job->client, json_pack("{ss sI}", "type", "close_job", "job", (json_int_t)job->id));
    job->id = 0;
}

static bool has_all_slices(const tomod_job *job) {
    int64_t count = 0;
    for (int64_t i = 0; i < job->info.slices; i++)
        count += bit_is_set(job->arrived, i);
    return job->done && count == job->info.slices;
}

void job_reopen(tomod_job *job) {
    if (job->failure.status != STATUS_OK || has_all_slices(job))
        return;
    if (job->epoch_number != job->client->epoch_number) {
        abandon(job, SCAN_IS_LOST);
    } else if (job->is_on_gpu) {
        abandon(job, "its GPU memory was shared with its session");
    } else if (job->is_on_ring) {
        abandon(job, "its copy of the ring's frames went with its session");
    } else {
        job->reopening = ++job->client->last_id;
        json_object_set_new(job->open_request, "id", json_integer(job->reopening));
        link_post(&job->client->links[0], job->open_request, NULL, 0);
    }
}

void job_take_reopening(tomod_job *job, const json_t *answer) {
    job->reopening = 0;
    job->was_reopened = true;
    if (message_is(answer, "error")) {
        if (!json_object_get(answer, "stopping"))
            message_to_error(answer, &job->failure);
        return;
    }
    job->id = message_integer(answer, "job");
    job->session_number = job->client->session_number;
    /* Slices that the caller has yet to release lie in the ring. */
    json_object_del(job->read_request, "ring");
    json_object_set_new(job->read_request, "job", json_integer(job->id));
    link_post(&job->client->links[0], job->read_request, NULL, 0);
}

void jobs_take_event(tomod_client *client, json_t *event) {
    tomod_job *job = job_find(client, message_integer(event, "job"));
    if (job && message_is(event, "job_failed"))
        message_to_error(event, &job->failure);
    if (job && message_is(event, "progress")) {
        job->progress.done = json_number_value(json_object_get(event, "done"));
        job->progress.iteration = message_integer(event, "iteration");
        job->progress.iterations = message_integer(event, "iterations");
        job->progress.residual = json_number_value(json_object_get(event, "residual"));
    }
    if (!job || (!message_is(event, "job_started") && !message_is(event, "job_done")))
        return;
    if (job->report &&
        !json_equal(json_object_get(job->report, "settings"), json_object_get(event, "settings"))) {
        abandon(job, "it would now have other settings than its first slices");
        return;
    }
    if (!job->report) {
        job->info.width = message_integer(event, "width");
        job->info.height = message_integer(event, "height");
        job->info.type = (tomod_type)pixel_type_from_name(message_text(event, "pixel_type"));
        job->info.center = json_number_value(json_object_get(json_object_get(event, "settings"), "center"));
    }
    json_decref(job->report);
    job->report = json_incref(event);
    job->done = message_is(event, "job_done");
}

void jobs_resume(tomod_client *client) {
    for (const tomod_job *job = client->jobs; job; job = job->next)
        if (job->id)
            link_post(&client->links[0], job->read_request, NULL, 0);
}

/* Finds room for the slices, and has the daemon start sending them. */
static bool start_reading(tomod_job *job, const json_t *opened, struct error *error) {
    tomod_client *client = job->client;
    const int64_t slot_bytes = message_integer(opened, "slot_bytes"),
                  allowed = client->options.output_ring_bytes;
    const int64_t space_bytes = max64(slot_bytes, allowed > 0 ? allowed : DEFAULT_OUTPUT_BYTES);
    job->info.first_slice = message_integer(opened, "first_slice");
    job->info.slices = clamp64(message_integer(opened, "slices"), 1, MAX_ROWS);
    job->input = (tomod_job_input){.first_frame = message_integer(opened, "first_frame"),
                                   .frames = message_integer(opened, "frames"),
                                   .first_row = message_integer(opened, "first_row"),
                                   .rows = message_integer(opened, "rows"),
                                   .rows_per_slice = message_integer(opened, "rows_per_slice"),
                                   .first_slice = job->info.first_slice,
                                   .slices = job->info.slices};
    job->arrived = calloc((size_t)divide_up(job->info.slices, 64), sizeof *job->arrived);
    job->released = calloc((size_t)divide_up(job->info.slices, 64), sizeof *job->released);
    job->ring =
        job->is_on_gpu
            ? NULL
            : ring_borrow(client, min64(space_bytes, slot_bytes * message_integer(opened, "best_slots")));
    job->read_request =
        json_pack("{ss sI sI sI}", "type", "read_job", "job", (json_int_t)job->id, "space_bytes",
                  (json_int_t)space_bytes, "band_bytes", (json_int_t)BAND_BYTES);
    if (!job->arrived || !job->released || !job->read_request)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    pthread_mutex_lock(&client->mutex);
    if (job->is_on_gpu)
        json_object_set_new(job->read_request, "on_gpu", json_true());
    if (job->ring && ring_is_shared(client, job->ring))
        json_object_set_new(job->read_request, "ring", json_integer(job->ring->id));
    struct call call = {json_deep_copy(job->read_request),
                        .proviso = {&client->session_number, job->session_number}};
    job->next = client->jobs;
    client->jobs = job;
    if (job->session_number != client->session_number)
        job->id = 0;
    if (!job->id && client->session[0])
        job_reopen(job);
    pthread_mutex_unlock(&client->mutex);
    const bool ok = client_make_call(client, &call, error);
    json_decref(call.request);
    json_decref(call.reply);
    return ok || call.has_lapsed;
}

static void note_session(void *context, const json_t *reply) {
    tomod_job *job = context;
    job->id = message_integer(reply, "job");
    job->session_number = job->client->session_number;
}

/* The job's own options are fields of the request; all other names are taken for settings. */
static json_t *make_request(const tomod_scan *scan, const tomod_options *options) {
    json_t *request = json_pack("{ss sI s{}}", "type", "open_job", "scan", (json_int_t)scan->id, "settings");
    const char *name;
    json_t *value;
    json_object_foreach(options ? options->values : NULL, name, value) {
        const bool own = fields_find(open_job_fields, name) && !json_object_get(request, name);
        json_object_set_new(own ? request : json_object_get(request, "settings"), name,
                            json_deep_copy(value));
    }
    return request;
}

/* That option is the library's own. */
static bool take_on_gpu(tomod_job *job, struct error *error) {
    static const struct field field = {"on_gpu", FIELD_BOOL, 0, .fallback = "false"};
    json_t *settings = json_object_get(job->open_request, "settings"),
           *value = json_object_get(settings, field.name);
    const bool ok = !value || field_set(&field, &job->is_on_gpu, value, error);
    json_object_del(settings, field.name);
    return ok;
}

static tomod_status open_job(tomod_job **out, tomod_scan *scan, int64_t frames, const double *angles_rad,
                             const tomod_options *options, tomod_error *out_error) {
    struct error error = {STATUS_NO_MEMORY, "out of memory"};
    tomod_job *job = *out = calloc(1, sizeof *job);
    if (!job)
        return conclude(false, &error, out_error);
    job->client = scan->client;
    job->progress.residual = NAN;
    job->epoch_number = scan->epoch_number;
    job->is_on_ring = scan->is_rolling;
    job->open_request = make_request(scan, options);
    bool ok = take_on_gpu(job, &error) &&
              (!angles_rad || add_numbers(job->open_request, "angles_rad", angles_rad, frames, &error));
    struct call call = {json_copy(job->open_request), .hook = note_session, .context = job,
                        .proviso = {&job->client->epoch_number, scan->epoch_number}};
    ok = ok && client_vouch_for_id(job->client, &call, "mask_from", &error) &&
         client_make_call(job->client, &call, &error) && start_reading(job, call.reply, &error);
    json_decref(call.request);
    json_decref(call.reply);
    if (!ok) {
        tomod_job_close(job);
        *out = NULL;
    }
    return conclude(ok, &error, out_error);
}

tomod_status tomod_job_open(tomod_job **out, tomod_scan *scan, const tomod_options *settings,
                            tomod_error *error) {
    return open_job(out, scan, 0, NULL, settings, error);
}

tomod_status tomod_job_open_projection(tomod_job **out, tomod_scan *volume, int64_t frames,
                                       const double *angles_rad, const tomod_options *options,
                                       tomod_error *error) {
    return open_job(out, volume, frames, angles_rad, options, error);
}

tomod_status tomod_job_place(tomod_job *job, tomod_gpu_memory *volume, tomod_error *out_error) {
    tomod_client *client = job->client;
    struct error error = {STATUS_STATE, "the job was not opened with on_gpu, or has its place already"};
    pthread_mutex_lock(&client->mutex);
    bool ok = job->is_on_gpu && !json_object_get(job->read_request, "gpu_ring") &&
              gpu_memory_check(client, volume, &error);
    if (ok)
        json_object_set_new(job->read_request, "gpu_ring", json_integer(volume->ring.id));
    struct call call = {json_deep_copy(job->read_request),
                        .proviso = {&client->session_number, job->session_number}};
    pthread_mutex_unlock(&client->mutex);
    ok = ok && client_make_call(client, &call, &error);
    json_decref(call.request);
    json_decref(call.reply);
    return conclude(ok, &error, out_error);
}

void tomod_job_close(tomod_job *job) {
    if (!job)
        return;
    tomod_client *client = job->client;
    pthread_mutex_lock(&client->mutex);
    tomod_job **at = &client->jobs;
    while (*at && *at != job)
        at = &(*at)->next;
    if (*at)
        *at = job->next;
    pthread_mutex_unlock(&client->mutex);
    client_close_own(client, "close_job", "job", job->id, job->session_number);
    ring_return(client, job->ring);
    held_slices_free(job->first);
    held_slices_free(job->lent);
    json_decref(job->open_request);
    json_decref(job->read_request);
    json_decref(job->report);
    free(job->arrived);
    free(job->released);
    free(job);
}

const tomod_job_input *tomod_job_get_input(const tomod_job *job) {
    return &job->input;
}

static bool wait_for_news(tomod_job *job, struct deadline deadline, struct error *error) {
    if (job->failure.status != STATUS_OK) {
        *error = job->failure;
        return false;
    }
    return client_wait(
        job->client, deadline,
        !job->report
            ? "the job to start: it needs all frames, flats and darks of its first rows, and its centre"
        : job->lent ? "a slice: its rows have not all arrived, or earlier slices must be released first"
                    : "a slice: its rows have not all arrived, or the devices are busy",
        error);
}

tomod_status tomod_job_get_info(tomod_job *job, const tomod_job_info **out, int timeout_ms,
                                tomod_error *out_error) {
    const struct deadline deadline = deadline_in(job->client, timeout_ms);
    struct error error;
    pthread_mutex_lock(&job->client->mutex);
    while (!job->report && wait_for_news(job, deadline, &error))
        continue;
    *out = job->report ? &job->info : NULL;
    pthread_mutex_unlock(&job->client->mutex);
    return conclude(*out, &error, out_error);
}

tomod_status tomod_job_get_report(tomod_job *job, char **out_json, tomod_error *out_error) {
    struct error error = {STATUS_STATE, "the job has not started"};
    *out_json = NULL;
    pthread_mutex_lock(&job->client->mutex);
    const bool ok = job->report && give_json(json_deep_copy(job->report), out_json, &error);
    pthread_mutex_unlock(&job->client->mutex);
    return conclude(ok, &error, out_error);
}

void tomod_job_get_progress(tomod_job *job, tomod_job_progress *progress) {
    pthread_mutex_lock(&job->client->mutex);
    tomod_job_progress now = job->progress;
    now.done = job->done ? 1 : fmax(now.done, (double)job->read_count / (double)job->info.slices);
    pthread_mutex_unlock(&job->client->mutex);
    now.size = progress->size;
    memcpy(progress, &now, progress->size < sizeof now ? progress->size : sizeof now);
}

tomod_status tomod_job_read(tomod_job *job, const tomod_slice **out, int timeout_ms, tomod_error *out_error) {
    const struct deadline deadline = deadline_in(job->client, timeout_ms);
    struct error error = {STATUS_END, "the job has no more slices"};
    pthread_mutex_lock(&job->client->mutex);
    /* On another connection, a slice may overtake the news that its job has started. */
    while (!(job->first && job->report) && !(job->done && job->read_count == job->info.slices) &&
           wait_for_news(job, deadline, &error))
        continue;
    struct held_slice *held = job->report ? job->first : NULL;
    if (held) {
        job->first = held->next;
        held->next = job->lent;
        job->lent = held;
        if (++job->read_count == job->info.slices)
            client_notify(job->client);
    }
    pthread_mutex_unlock(&job->client->mutex);
    *out = held ? &held->slice : NULL;
    return conclude(held, &error, out_error);
}

void tomod_job_release(tomod_job *job, const tomod_slice *slice) {
    tomod_client *client = job->client;
    pthread_mutex_lock(&client->mutex);
    struct held_slice **at = &job->lent;
    while (*at && &(*at)->slice != slice)
        at = &(*at)->next;
    struct held_slice *held = *at;
    if (held) {
        *at = held->next;
        bit_set(job->released, slice->index - job->info.first_slice);
        job_acknowledge(job, slice->index);
        held->next = client->spare_slices;
        client->spare_slices = held;
    }
    pthread_mutex_unlock(&client->mutex);
}
