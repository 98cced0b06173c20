#include "client/recon/sweep.h"

#include <inttypes.h>
#include <math.h>

#include "client/recon/download.h"
#include "client/tomoctl/cone.h"
#include "client/tomoctl/progress.h"

static double center_at(const struct sweep *sweep, int64_t index) {
    return round(1e6 * (sweep->first + sweep->step * (double)index)) / 1e6;
}

static void set_row(json_t *values, int64_t row) {
    json_object_set_new(values, "rows", json_sprintf("%" PRId64 ":%" PRId64, row, row + 1));
}

/* Makes a cone's volume that one slice, since its indices would shift with the band of rows that is sent. */
static void set_cone_slice(json_t *values, const struct input *input) {
    const double z = cone_middle_z(input);
    json_object_del(values, "rows");
    json_object_del(values, "slice_range");
    json_object_set_new(values, "slices", json_integer(1));
    if (isfinite(z))
        json_object_set_new(values, "volume_offset_z", json_sprintf("%.12gm", z));
}

/* Opens a held scan of the row and the neighbours that it needs, with a job for the middle centre. */
static bool open_band(struct upload *upload, const struct sweep *sweep, struct error *error) {
    const struct input *input = &upload->input;
    const struct settings *settings = &input->settings;
    const struct range rows = input_rows(input);
    if (max64(settings->rows.first + 1, settings->rows.end) > rows.end)
        return fail(error, STATUS_INVALID, "rows reaches beyond the scan's %" PRId64 " rows",
                    input->source.rows);
    const int64_t row = rows.first + range_count(rows) / 2;
    json_t *values = json_copy(input->values);
    json_object_del(values, "center_rows");
    json_object_set_new(values, "center", json_real(center_at(sweep, sweep->count / 2)));
    const bool is_cone = settings->beam == BEAM_CONE;
    json_t *stored = json_object_get(input->additions, "settings");
    if (is_cone) {
        set_cone_slice(values, input);
        json_object_set_new(stored, "rows", json_string("all"));
        const struct range asked = cone_rows(input);
        const int64_t middle = (asked.first + asked.end) / 2;
        upload->spread_rows = cone_spread_rows(input, (struct range){middle, middle + 1});
    } else {
        set_row(values, row);
        set_row(stored, row);
    }
    /* Only a job can tell which rows those are. */
    bool ok = upload_open_streamed(upload, values, false, error);
    if (ok) {
        const tomod_job_input *needed = tomod_job_get_input(upload->job);
        const struct range band = {needed->first_row / settings->bin * settings->bin,
                                   needed->first_row + needed->rows};
        const double center_row = input_center_row(input);
        if (!is_cone)
            set_row(values, row - band.first);
        json_object_set_new(values, "center_row", json_real(center_row - (double)band.first));
        json_object_set_new(stored, "center_row", json_real(center_row));
        ok = upload_open_held(upload, values, band, error) && upload_open_job(upload, NULL, error);
    }
    json_decref(values);
    return ok;
}

static bool send_band(struct upload *upload, struct error *error) {
    struct crew crew = CREW_INIT;
    const tomod_job_info *info;
    sender_start(&upload->sender, upload->job, &crew);
    if (!download_wait_for_start(upload->job, &crew, &info, error))
        crew_fail(&crew, error);
    return crew_finish(&crew, error);
}

/* Passes the job's report on, as that of a volume with a slice for each centre. */
static bool pass_report(struct upload *upload, const struct sweep *sweep, struct sink *sink,
                        bool (*step)(struct sink *, const char *, struct error *), struct error *error) {
    json_t *report = upload_get_report(upload, error);
    if (!report)
        return false;
    json_t *centers = json_array();
    for (int64_t i = 0; i < sweep->count; i++)
        json_array_append_new(centers, json_real(center_at(sweep, i)));
    json_object_update_new(report, json_pack("{si sI so}", "first_slice", 0, "slices",
                                             (json_int_t)sweep->count, "sweep_centers", centers));
    json_object_del(json_object_get(report, "settings"), "center");
    char *text = json_dumps(report, 0);
    const bool ok = text ? step(sink, text, error) : fail(error, STATUS_NO_MEMORY, "out of memory");
    free(text);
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
    if (!open_band(upload, sweep, error) || !send_band(upload, error) ||
        !pass_report(upload, sweep, sink, sink_begin, error))
        return false;
    /* Both would otherwise follow the centre. */
    const json_t *used = json_object_get(sink->report, "settings");
    json_t *changes = json_pack("{sO sO}", "size", json_object_get(used, "size"), "weighting",
                                json_object_get(used, "weighting"));
    const double start = now_s();
    struct crew crew = CREW_INIT;
    bool ok = true;
    for (int64_t i = 0; ok && i < sweep->count; i++) {
        progress_show(i, sweep->count, "centres", now_s() - start);
        json_object_set_new(changes, "center", json_real(center_at(sweep, i)));
        ok = upload_open_job(upload, changes, error) &&
             download_here(upload->job, write_trial, &(struct trial){sink, i}, &crew, error);
    }
    progress_clear();
    json_decref(changes);
    return ok && pass_report(upload, sweep, sink, sink_finish, error);
}
