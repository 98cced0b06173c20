#include "client/recon/download.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "client/tomoctl/progress.h"
#include "proto/message.h"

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

static bool pass_report(tomod_job *job, struct sink *sink,
                        bool (*step)(struct sink *, const char *, struct error *), struct error *error) {
    char *report;
    const bool ok = LIBRARY(tomod_job_get_report, job, &report) && step(sink, report, error);
    tomod_free(report);
    return ok;
}

/* An iterative job works for long before its first slice, so its bar follows the daemon's own account. */
static void show_progress(const struct download *download, int64_t slices, double elapsed_s) {
    tomod_job_progress progress = {TOMOD_JOB_PROGRESS_INIT};
    tomod_job_get_progress(download->job, &progress);
    if (progress.iteration == 0) {
        progress_show(download->written, slices, "slices", elapsed_s);
        return;
    }
    /* Short, since a line that wraps cannot be drawn over. */
    char text[80];
    snprintf(text, sizeof text, "%" PRId64 "/%" PRId64 ", residual %.2e", progress.iteration,
             progress.iterations, progress.residual);
    progress_show_share(progress.done, text, elapsed_s);
}

bool download_slices(tomod_job *job, slice_writer *write, void *context, struct crew *crew,
                     struct error *error) {
    struct download download = {job, write, context, crew, 0};
    const tomod_job_info *info;
    if (download_wait_for_start(job, crew, &info, error)) {
        crew_start(crew, crew_size_for_files(), write_slices, &download);
        for (const double start = now_s(); !crew_is_done(crew);)
            show_progress(&download, info->slices, now_s() - start);
        progress_clear();
    } else {
        crew_fail(crew, error);
    }
    return crew_finish(crew, error);
}

static bool write_to_sink(void *sink, const tomod_slice *slice, struct error *error) {
    return sink_write(sink, slice->index, slice->pixels, error);
}

bool download_job(tomod_job *job, struct sink *sink, struct crew *crew, struct error *error) {
    const tomod_job_info *info;
    if (!download_wait_for_start(job, crew, &info, error) || !pass_report(job, sink, sink_begin, error)) {
        crew_fail(crew, error);
        return crew_finish(crew, error);
    }
    return download_slices(job, write_to_sink, sink, crew, error) &&
           pass_report(job, sink, sink_finish, error);
}

static void join_texts(const json_t *texts, char *out, size_t size) {
    size_t used = 0;
    out[0] = 0;
    for (size_t i = 0; i < json_array_size(texts) && used < size; i++)
        used += (size_t)snprintf(out + used, size - used, i ? ", %s" : "%s",
                                 json_string_value(json_array_get(texts, i)));
}

/* What the daemon chose or reached, beyond the centre. */
static void describe_method(const json_t *report, char *out, size_t size) {
    const json_t *settings = json_object_get(report, "settings"),
                 *residuals = json_object_get(report, "residuals");
    const char *weighting = message_text(settings, "weighting");
    const size_t iterations = json_array_size(residuals);
    out[0] = 0;
    if (iterations > 0)
        snprintf(out, size, ", %zu %s iteration%s to a residual of %.3g", iterations,
                 message_text(settings, "method"), iterations > 1 ? "s" : "",
                 json_number_value(json_array_get(residuals, iterations - 1)));
    else if (strcmp(message_text(settings, "beam"), "cone") == 0 || strcmp(weighting, "offset") == 0)
        snprintf(out, size, ", %s weighting", weighting);
}

void download_summarise_report(const json_t *report, const char *what, double seconds, bool quiet) {
    const json_t *warnings = json_object_get(report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        say("warning: %s", json_string_value(json_array_get(warnings, i)));
    char method[128], devices[256], kernels[256];
    describe_method(report, method, sizeof method);
    join_texts(json_object_get(report, "devices"), devices, sizeof devices);
    join_texts(json_object_get(report, "kernels"), kernels, sizeof kernels);
    if (!quiet)
        say("wrote %s, centre %.2f%s, on %s (%s) in %.1f s", what,
            json_number_value(json_object_get(json_object_get(report, "settings"), "center")), method,
            devices, kernels, seconds);
}

void download_summarise(const struct sink *sink, double seconds, bool quiet) {
    const struct volume *volume = &sink->volume;
    char what[PATH_MAX + 128];
    snprintf(what, sizeof what, "%s: %" PRId64 " x %" PRId64 " x %" PRId64, sink->draft.final_path,
             volume->slices, volume->height, volume->width);
    download_summarise_report(sink->report, what, seconds, quiet);
}
