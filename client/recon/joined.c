#include "client/recon/joined.h"

#include "proto/plan/sections.h"

static bool ask_users(const struct listener *listener, struct error *error) {
    const struct listener *users = ((const struct joined *)listener)->users;
    return users->goes_on(users, error);
}

static void pass_progress(const struct listener *listener, const struct progress *progress) {
    const struct joined *joined = (const struct joined *)listener;
    if (progress)
        joined->users->progress(joined->users,
                                &(struct progress){joined->done + progress->done,
                                                   volume_planes(&joined->sink->volume), "slices",
                                                   .elapsed_s = now_s() - joined->started_at});
}

struct joined joined_begin(json_t *whole, struct sink *sink, const struct listener *users) {
    return (struct joined){
        {.progress = pass_progress, .goes_on = ask_users}, users, sink, whole, .started_at = now_s()};
}

/* Of the job at hand, as if it were of the whole and followed the earlier ones. */
static json_t *report_of(const struct joined *joined, tomod_job *job, struct error *error) {
    json_t *report = library_report(job, error);
    if (report)
        sections_join(report, joined->report, joined->whole);
    return report;
}

struct shifted {
    struct sink *sink;
    int64_t shift;
};

static bool write_shifted(void *context, const tomod_slice *slice, struct error *error) {
    const struct shifted *shifted = context;
    return sink_write(shifted->sink, slice->index + shifted->shift, slice->pixels, error);
}

bool joined_add(struct joined *joined, tomod_job *job, int64_t shift, struct crew *crew,
                struct error *error) {
    const tomod_job_info *info;
    json_t *report = download_wait_for_start(job, crew, &info, error) ? report_of(joined, job, error) : NULL;
    if (!report || (!joined->report && !download_pass_report(report, joined->sink, sink_begin, error)))
        crew_fail(crew, error);
    json_decref(report);
    if (!download_slices(job, write_shifted, &(struct shifted){joined->sink, shift}, crew, error))
        return false;
    report = report_of(joined, job, error);
    json_decref(joined->report);
    joined->report = report;
    joined->done += info->slices;
    return report;
}

bool joined_end(struct joined *joined, bool went_well, struct error *error) {
    joined->users->progress(joined->users, NULL);
    const bool ok = went_well && download_pass_report(joined->report, joined->sink, sink_finish, error);
    json_decref(joined->whole);
    json_decref(joined->report);
    return ok;
}
