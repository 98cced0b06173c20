#include "client/recon/windows.h"

#include "client/recon/joined.h"

/* It may set the crew to work. */
typedef tomod_job *job_opener(void *context, json_t *values, struct crew *crew, struct error *error);

void windows_choose(json_t *values, struct range frames) {
    json_object_set_new(values, "frames", json_sprintf("%" PRId64 ":%" PRId64, frames.first, frames.end));
    json_object_set_new(values, "series", json_string("none"));
}

void windows_follow(json_t *values, const json_t *report) {
    static const char *const found[] = {"size", "center", "detector_roll", "axis_tilt"};
    const size_t count = json_object_get(report, "poses") ? 1 : COUNT_OF(found);
    for (size_t i = 0; i < count; i++)
        json_object_set(values, found[i], json_object_get(json_object_get(report, "settings"), found[i]));
}

/* Each frame keeps its own angle, so all the volumes face the same way. */
static bool run(const struct series *series, const json_t *given, job_opener *open, void *context,
                struct sink *sink, const struct listener *listener, struct error *error) {
    struct joined joined = joined_begin(series_describe(series), sink, listener);
    json_t *values = json_deep_copy(given);
    bool ok = true;
    for (int64_t time = 0; ok && time < series->count; time++) {
        struct crew crew = CREW_INIT(&joined.listener);
        windows_choose(values, series_window(series, time));
        tomod_job *job = open(context, values, &crew, error);
        ok = job && joined_add(&joined, job, joined.done, &crew, error);
        if (ok && time == 0)
            windows_follow(values, joined.report);
    }
    json_decref(values);
    return joined_end(&joined, ok, error);
}

static tomod_job *open_on_held(void *context, json_t *values, struct crew *crew, struct error *error) {
    struct upload *upload = context;
    json_t *own = json_copy(values);
    (void)crew;
    json_object_del(own, "flats_before"); /* the scan's own counts the means that were sent */
    const bool ok = upload_open_job(upload, own, error);
    json_decref(own);
    return ok ? upload->job : NULL;
}

static tomod_job *open_streamed(void *context, json_t *values, struct crew *crew, struct error *error) {
    struct upload *upload = context;
    if (!upload_plan_with_daemon(upload, values, error) || !upload_open_streamed(upload, values, true, error))
        return NULL;
    sender_start(&upload->sender, upload->job, crew);
    return upload->job;
}

/* Sends all the windows' frames at once, if the daemon has room for them. */
static bool try_to_hold(struct upload *upload, const struct series *series, struct error *error) {
    struct crew crew = CREW_INIT(upload->input.listener);
    json_t *values = upload->input.values;
    if (!upload_plan_with_daemon(upload, values, error))
        return false;
    if (series->step > series->length || upload_held_bytes(upload) > upload->room_bytes)
        return true;
    if (!upload_open_whole(upload, values, error))
        return error->status == STATUS_NO_MEMORY;
    sender_start_held(&upload->sender,
                      (struct range){series->first, series_window(series, series->count - 1).end},
                      upload->needs.rows, &crew);
    return crew_finish(&crew, error);
}

bool windows_of_input(struct upload *upload, const struct series *series, struct sink *sink,
                      struct error *error) {
    struct input *input = &upload->input;
    return (upload->is_held || try_to_hold(upload, series, error)) &&
           run(series, input->values, upload->is_held ? open_on_held : open_streamed, upload, sink,
               input->listener, error);
}

struct on_scan {
    tomod_scan *scan;
    tomod_job *job;
};

static tomod_job *open_on_scan(void *context, json_t *values, struct crew *crew, struct error *error) {
    struct on_scan *own = context;
    (void)crew;
    tomod_job_close(own->job);
    return own->job = library_open_job(own->scan, values, error);
}

bool windows_of_scan(tomod_scan *scan, const struct series *series, json_t *values, struct sink *sink,
                     const struct listener *listener, struct error *error) {
    struct on_scan own = {scan, NULL};
    const bool ok = run(series, values, open_on_scan, &own, sink, listener, error);
    tomod_job_close(own.job);
    return ok;
}
