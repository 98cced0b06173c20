#include "client/recon/download.h"

#include <stdatomic.h>
#include <stdlib.h>

struct download {
    tomod_job *job;
    slice_writer *write;
    void *context;
    struct crew *crew;
    atomic_int_fast64_t written;
};

bool download_here(tomod_job *job, slice_writer *write, void *context, struct crew *crew,
                   struct error *error) {
    while (crew_goes_on(crew, error)) {
        const tomod_slice *slice;
        if (!LIBRARY(tomod_job_read, job, &slice, CREW_PATIENCE_MS)) {
            if (error->status == STATUS_TIMEOUT)
                continue;
            return error->status == STATUS_END;
        }
        const bool written = !write || write(context, slice, error);
        tomod_job_release(job, slice);
        if (!written)
            return false;
    }
    return false;
}

static bool write_and_count(void *context, const tomod_slice *slice, struct error *error) {
    struct download *download = context;
    const bool written = download->write(download->context, slice, error);
    download->written += written;
    return written;
}

static bool write_slices(void *context, struct error *error) {
    struct download *download = context;
    return download_here(download->job, write_and_count, download, download->crew, error);
}

bool download_wait_for_start(tomod_job *job, struct crew *crew, const tomod_job_info **info,
                             struct error *error) {
    while (!LIBRARY(tomod_job_get_info, job, info, CREW_PATIENCE_MS))
        if (error->status != STATUS_TIMEOUT || !crew_goes_on(crew, error))
            return false;
    return true;
}

bool download_pass_report(const json_t *report, struct sink *sink, sink_step *step, struct error *error) {
    char *text = json_dumps(report, 0);
    const bool ok =
        report && (text ? step(sink, text, error) : fail(error, STATUS_NO_MEMORY, "out of memory"));
    free(text);
    return ok;
}

static bool pass_report(tomod_job *job, struct sink *sink, sink_step *step, struct error *error) {
    char *report;
    const bool ok = LIBRARY(tomod_job_get_report, job, &report) && step(sink, report, error);
    tomod_free(report);
    return ok;
}

bool download_slices(tomod_job *job, slice_writer *write, void *context, struct crew *crew,
                     struct error *error) {
    struct download download = {job, write, context, crew, 0};
    const tomod_job_info *info;
    if (download_wait_for_start(job, crew, &info, error)) {
        crew_start(crew, crew_size_for(WORK_WRITING), write_slices, &download);
        for (const double start = now_s(); !crew_is_done(crew);) {
            struct progress progress = {download.written,
                                        info->slices,
                                        "slices",
                                        {TOMOD_JOB_PROGRESS_INIT},
                                        .elapsed_s = now_s() - start};
            tomod_job_get_progress(job, &progress.job);
            crew->listener->progress(crew->listener, &progress);
        }
        crew->listener->progress(crew->listener, NULL);
    } else {
        crew_fail(crew, error);
    }
    return crew_finish(crew, error);
}

static bool download_to_sink(void *sink, const tomod_slice *slice, struct error *error) {
    return sink_write(sink, slice->index, slice->pixels, error);
}

bool download_job(tomod_job *job, struct sink *sink, struct crew *crew, struct error *error) {
    const tomod_job_info *info;
    if (!download_wait_for_start(job, crew, &info, error) || !pass_report(job, sink, sink_begin, error)) {
        crew_fail(crew, error);
        return crew_finish(crew, error);
    }
    return download_slices(job, download_to_sink, sink, crew, error) &&
           pass_report(job, sink, sink_finish, error);
}
