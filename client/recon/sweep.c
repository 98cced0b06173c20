#include "client/recon/sweep.h"

#include <math.h>

#include "client/recon/download.h"

static double center_at(const struct sweep *sweep, int64_t index) {
    return round(1e6 * (sweep->first + sweep->step * (double)index)) / 1e6;
}

/* Opens a scan of what the middle slice needs, with a job. It is held, unless it is some of a helix's frames.
 */
static bool open_band(struct upload *upload, json_t *changes, struct error *error) {
    json_t *values = json_copy(upload->input.values),
           *stored = json_object_get(upload->input.additions, "settings");
    json_object_del(upload->input.additions, "center_confidence");
    json_object_del(values, "center_rows");
    json_object_update(values, changes);
    bool ok = upload_plan(upload, values, error);
    const struct recipe whole = upload->needs.recipe;
    if (ok) {
        plan_middle_slice(values, &whole, 0);
        json_object_set(stored, "rows", json_object_get(values, "rows"));
        json_object_set(stored, "center_row", json_object_get(values, "center_row"));
    }
    if ((ok = ok && upload_plan_with_daemon(upload, values, error))) {
        plan_middle_slice(values, &whole, upload->needs.rows.first);
        ok = recipe_is_helical(&whole) ? upload_open_streamed(upload, values, false, error)
                                       : upload_open_held(upload, values, upload->needs.rows, error) &&
                                             upload_open_job(upload, NULL, error);
    }
    json_decref(values);
    return ok;
}

static bool send_band(struct upload *upload, struct error *error) {
    struct crew crew = CREW_INIT(upload->input.listener);
    const tomod_job_info *info;
    sender_start(&upload->sender, upload->job, &crew);
    if (!download_wait_for_start(upload->job, &crew, &info, error))
        crew_fail(&crew, error);
    return crew_finish(&crew, error);
}

/* Passes the job's report on, as that of a volume with a slice for each centre. */
static bool pass_report(struct upload *upload, const struct sweep *sweep, struct sink *sink, sink_step *step,
                        struct error *error) {
    json_t *report = library_report(upload->job, error);
    if (!report)
        return false;
    json_t *centers = json_array();
    for (int64_t i = 0; i < sweep->count; i++)
        json_array_append_new(centers, json_real(center_at(sweep, i)));
    json_object_update_new(report, json_pack("{si sI so}", "first_slice", 0, "slices",
                                             (json_int_t)sweep->count, "sweep_centers", centers));
    json_object_del(json_object_get(report, "settings"), "center");
    const bool ok = download_pass_report(report, sink, step, error);
    json_decref(report);
    return ok;
}

struct trial {
    struct sink *sink;
    int64_t index;
};

static bool write_trial(void *context, const tomod_slice *slice, struct error *error) {
    const struct trial *trial = context;
    return sink_write(trial->sink, trial->index, slice->pixels, error);
}

bool sweep_run(struct upload *upload, const struct sweep *sweep, struct sink *sink, struct error *error) {
    if (upload->input.source.poses)
        return fail(error, STATUS_INVALID, "the poses say where the axis is, so there is no centre to try");
    json_t *changes = json_pack("{sf}", "center", center_at(sweep, sweep->count / 2));
    bool ok = open_band(upload, changes, error) && send_band(upload, error) &&
              pass_report(upload, sweep, sink, sink_begin, error);
    /* These would otherwise follow the centre. */
    const json_t *used = json_object_get(sink->report, "settings");
    const bool is_helical = recipe_is_helical(&upload->needs.recipe);
    json_object_set(changes, "size", json_object_get(used, "size"));
    json_object_set(changes, "weighting", json_object_get(used, "weighting"));
    if (is_helical)
        json_object_set(changes, "slices", json_object_get(used, "slices"));
    const double start = now_s();
    struct crew crew = CREW_INIT(upload->input.listener);
    for (int64_t i = 0; ok && i < sweep->count; i++) {
        crew.listener->progress(crew.listener,
                                &(struct progress){i, sweep->count, "centres", .elapsed_s = now_s() - start});
        json_object_set_new(changes, "center", json_real(center_at(sweep, i)));
        ok = (is_helical ? open_band(upload, changes, error) && send_band(upload, error)
                         : upload_open_job(upload, changes, error)) &&
             download_here(upload->job, write_trial, &(struct trial){sink, i}, &crew, error);
    }
    crew.listener->progress(crew.listener, NULL);
    json_decref(changes);
    return ok && pass_report(upload, sweep, sink, sink_finish, error);
}
