#include "client/recon/recon.h"

#include "client/recon/connected.h"
#include "client/recon/sections.h"
#include "client/recon/survey.h"
#include "client/recon/windows.h"

json_t *recon_find_center(struct upload *upload, struct error *error) {
    struct input *input = &upload->input;
    struct crew crew = CREW_INIT(input->listener);
    if (!json_object_get(input->additions, "center_confidence") && !survey_geometry(input, true, error))
        return NULL;
    json_t *values = upload_center_values(upload, error);
    json_t *confidence = json_object_get(input->additions, "center_confidence");
    if (confidence) /* the job then only says what follows from it */
        json_object_set(values, "center", json_object_get(input->values, "center"));
    const bool opened = values && upload_plan_with_daemon(upload, values, error) &&
                        upload_open_streamed(upload, values, false, error);
    json_decref(values);
    if (!opened)
        return NULL;
    sender_start(&upload->sender, upload->job, &crew);
    if (!download_here(upload->job, NULL, NULL, &crew, error))
        crew_fail(&crew, error);
    json_t *report = crew_finish(&crew, error) ? library_report(upload->job, error) : NULL;
    if (confidence)
        json_object_set(report, "center_confidence", confidence);
    return report;
}

/* Makes the centre a setting, and has the stored report say how it was found. */
static bool settle_center(struct upload *upload, struct error *error) {
    struct input *input = &upload->input;
    json_t *report = recon_find_center(upload, error);
    if (!report)
        return false;
    const json_t *settings = json_object_get(report, "settings");
    json_object_set(input->values, "center", json_object_get(settings, "center"));
    json_object_set(input->values, "center_rows", json_object_get(settings, "center_rows"));
    json_object_set(input->additions, "center_confidence", json_object_get(report, "center_confidence"));
    warnings_copy(input->additions, report, "center_doubtful"); /* the others come again */
    json_decref(report);
    return true;
}

/* Sections open their own. */
static bool open_job(struct upload *upload, struct error *error) {
    json_t *values = upload->input.values;
    return upload_plan_with_daemon(upload, values, error) &&
           (!upload->needs.center_first ||
            (settle_center(upload, error) && upload_plan_with_daemon(upload, values, error))) &&
           (sections_are_needed(upload) || upload_open_streamed(upload, values, true, error));
}

static bool make_series(struct upload *upload, struct sink *sink, struct error *error) {
    struct input *input = &upload->input;
    struct series series;
    upload->is_windowed = true;
    return series_plan(&series, &input->settings, input->source.stacks[STACK_PROJECTIONS].frames, error) &&
           (json_is_number(json_object_get(input->values, "center")) || !isnan(input->settings.center) ||
            input->source.poses || settle_center(upload, error)) &&
           windows_of_input(upload, &series, sink, error);
}

static bool make_from_input(void *context, struct voxel_form form, struct sink *sink, struct error *error) {
    struct upload *upload = context;
    struct crew crew = CREW_INIT(upload->input.listener);
    voxel_form_store(form, upload->input.values);
    sink->additions = upload->input.additions;
    if (series_is_wanted(&upload->input.settings))
        return make_series(upload, sink, error);
    if (!open_job(upload, error)) {
        /* Another client may have taken the room meanwhile, or it may be in pieces. */
        upload->is_frugal =
            error->status == STATUS_NO_MEMORY && upload->client && upload->needs.window_rows > 0;
        if (!upload->is_frugal || !open_job(upload, error))
            return false;
    }
    if (sections_are_needed(upload))
        return sections_run(upload, sink, error);
    sender_start(&upload->sender, upload->job, &crew);
    return download_job(upload->job, sink, &crew, error);
}

static bool is_connected(const struct upload *upload) {
    return json_array_size(upload->input.parts) > 0;
}

bool recon_input(struct upload *upload, struct sink *sink, struct error *error) {
    return (is_connected(upload) || survey_input(&upload->input, false, error)) &&
           recon_surveyed(upload, sink, error);
}

bool recon_surveyed(struct upload *upload, struct sink *sink, struct error *error) {
    const struct settings *settings = &upload->input.settings;
    return is_connected(upload)
               ? connected_run(upload, sink, error)
               : grey_range_make(make_from_input, upload,
                                 (struct voxel_form){settings->output_type, settings->output_range}, sink,
                                 error);
}

struct from_scan {
    tomod_scan *scan;
    struct settings settings;
    json_t *values;
    const struct listener *listener;
};

static bool make_from_scan(void *context, struct voxel_form form, struct sink *sink, struct error *error) {
    const struct from_scan *from = context;
    struct crew crew = CREW_INIT(from->listener);
    struct series series;
    voxel_form_store(form, from->values);
    if (series_is_wanted(&from->settings))
        return series_plan(&series, &from->settings, tomod_scan_get_shape(from->scan)->frames, error) &&
               windows_of_scan(from->scan, &series, from->values, sink, from->listener, error);
    tomod_job *job = library_open_job(from->scan, from->values, error);
    const bool ok = job && download_job(job, sink, &crew, error);
    tomod_job_close(job);
    return ok;
}

bool recon_settings_of(const tomod_scan *scan, json_t *values, struct settings *settings,
                       struct error *error) {
    static const char *const wanted[] = {"series", "frames", "helix_pitch", "output_type", "output_range"};
    json_t *described = library_description(scan, error), *chosen = json_object();
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        json_object_set(chosen, wanted[i],
                        json_object_get(json_object_get(described, "settings"), wanted[i]));
    json_object_update(chosen, values);
    const bool ok = described && fields_parse(settings_table, settings, chosen, "setting", error);
    json_decref(chosen);
    json_decref(described);
    return ok;
}

bool recon_scan(tomod_scan *scan, json_t *values, struct sink *sink, const struct listener *listener,
                struct error *error) {
    struct from_scan from = {scan, .values = json_copy(values), .listener = listener};
    const bool ok =
        recon_settings_of(scan, values, &from.settings, error) &&
        grey_range_make(make_from_scan, &from,
                        (struct voxel_form){from.settings.output_type, from.settings.output_range}, sink,
                        error);
    json_decref(from.values);
    return ok;
}
