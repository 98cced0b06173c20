#include "client/tomoctl/download.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "client/tomoctl/progress.h"

struct download {
    tomod_job *job;
    struct sink *sink;
    struct crew *crew;
    atomic_int_fast64_t written;
};

static bool write_slices(void *context, struct error *error) {
    struct download *download = context;
    while (crew_goes_on(download->crew, error)) {
        const tomod_slice *slice;
        if (!LIBRARY(tomod_job_read, download->job, &slice, CREW_PATIENCE_MS)) {
            if (error->status == STATUS_TIMEOUT)
                continue;
            return error->status == STATUS_END;
        }
        const bool written = sink_write(download->sink, slice->index, slice->pixels, error);
        tomod_job_release(download->job, slice);
        if (!written)
            return false;
        download->written++;
    }
    return false;
}

bool download_wait_for_start(tomod_job *job, struct crew *crew, const tomod_job_info **info,
                             struct error *error) {
    while (!LIBRARY(tomod_job_get_info, job, info, CREW_PATIENCE_MS))
        if (error->status != STATUS_TIMEOUT || !crew_goes_on(crew, error))
            return false;
    return true;
}

static bool pass_report(tomod_job *job, struct sink *sink,
                        bool (*step)(struct sink *, const char *, struct error *), struct error *error) {
    char *report;
    const bool ok = LIBRARY(tomod_job_get_report, job, &report) && step(sink, report, error);
    tomod_free(report);
    return ok;
}

bool download_job(tomod_job *job, struct sink *sink, struct crew *crew, struct error *error) {
    struct download download = {job, sink, crew, 0};
    const tomod_job_info *info;
    if (download_wait_for_start(job, crew, &info, error) && pass_report(job, sink, sink_begin, error)) {
        crew_start(crew, crew_size_for_files(), write_slices, &download);
        for (const double start = now_s(); !crew_is_done(crew);)
            progress_show(download.written, info->slices, "slices", now_s() - start);
        progress_clear();
    } else {
        crew_fail(crew, error);
    }
    return crew_finish(crew, error) && pass_report(job, sink, sink_finish, error);
}

static void join_texts(const json_t *texts, char *out, size_t size) {
    size_t used = 0;
    out[0] = 0;
    for (size_t i = 0; i < json_array_size(texts) && used < size; i++)
        used += (size_t)snprintf(out + used, size - used, i ? ", %s" : "%s",
                                 json_string_value(json_array_get(texts, i)));
}

void download_summarise(const struct sink *sink, double seconds, bool quiet) {
    const json_t *warnings = json_object_get(sink->report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        say("warning: %s", json_string_value(json_array_get(warnings, i)));
    char devices[256], kernels[256];
    join_texts(json_object_get(sink->report, "devices"), devices, sizeof devices);
    join_texts(json_object_get(sink->report, "kernels"), kernels, sizeof kernels);
    const struct volume *volume = &sink->volume;
    if (!quiet)
        say("wrote %s: %" PRId64 " x %" PRId64 " x %" PRId64 ", centre %.2f, on %s (%s) in %.1f s",
            sink->draft.final_path, volume->slices, volume->height, volume->width,
            json_number_value(json_object_get(json_object_get(sink->report, "settings"), "center")), devices,
            kernels, seconds);
}
