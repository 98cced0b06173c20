#include "client/recon/recon.h"

#include "client/recon/sections.h"
#include "client/recon/survey.h"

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

bool recon_input(struct upload *upload, struct sink *sink, struct error *error) {
    return survey_input(&upload->input, false, error) && recon_surveyed(upload, sink, error);
}

bool recon_surveyed(struct upload *upload, struct sink *sink, struct error *error) {
    struct crew crew = CREW_INIT(upload->input.listener);
    if (!open_job(upload, error)) {
        /* Another client may have taken the room meanwhile, or it may be in pieces. */
        upload->is_frugal =
            error->status == STATUS_NO_MEMORY && upload->client && upload->needs.window_rows > 0;
        if (!upload->is_frugal || !open_job(upload, error))
            return false;
    }

    sink->additions = upload->input.additions;
    if (sections_are_needed(upload))
        return sections_run(upload, sink, error);
    sender_start(&upload->sender, upload->job, &crew);
    return download_job(upload->job, sink, &crew, error);
}

bool recon_scan(tomod_scan *scan, const tomod_options *settings, struct sink *sink,
                const struct listener *listener, struct error *error) {
    struct crew crew = CREW_INIT(listener);
    tomod_job *job = NULL;
    const bool ok = LIBRARY(tomod_job_open, &job, scan, settings) && download_job(job, sink, &crew, error);
    tomod_job_close(job);
    return ok;
}
