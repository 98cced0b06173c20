#include "client/tomoctl/terminal.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/record.h"

#define BAR "##############################"
#define ERASE_REST_OF_LINE "\033[K"

static void warn(const struct listener *listener, const char *code, const char *text) {
    (void)listener, (void)code;
    say("warning: %s", text);
}

static void draw_bar(const struct progress *progress) {
    /* Short, since a line that wraps cannot be drawn over. */
    char text[80], left[40] = "";
    const tomod_job_progress *job = &progress->job;
    const double share = progress_share(progress);
    if (job->iteration > 0)
        snprintf(text, sizeof text, "%" PRId64 "/%" PRId64 ", residual %.2e", job->iteration, job->iterations,
                 job->residual);
    else
        snprintf(text, sizeof text, "%" PRId64 "/%" PRId64 " %s", progress->done, progress->total,
                 progress->things);
    if (share > 0)
        snprintf(left, sizeof left, ", %s left",
                 duration_text(progress->elapsed_s * (1 - share) / share).text);
    const int width = (int)sizeof BAR - 1;
    fprintf(stderr, "\r[%-*.*s] %s%s" ERASE_REST_OF_LINE, width, (int)(width * share), BAR, text, left);
}

static void show(const struct listener *listener, const struct progress *progress) {
    (void)listener;
    if (isatty(STDERR_FILENO) && progress)
        draw_bar(progress);
    else if (isatty(STDERR_FILENO))
        fputs(ERASE_LINE, stderr);
}

static bool goes_on(const struct listener *listener, struct error *error) {
    (void)listener;
    return command_goes_on(error);
}

const struct listener terminal = {.warn = warn, .progress = show, .goes_on = goes_on};

void say_warnings(const json_t *report) {
    const json_t *warnings = json_object_get(report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        say("warning: %s", json_string_value(json_array_get(warnings, i)));
}

bool print_json(json_t *value) {
    const bool ok = json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) == 0;
    putchar('\n');
    json_decref(value);
    return ok;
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

void summarise_report(const json_t *report, const char *what, double seconds, bool quiet) {
    say_warnings(report);
    char method[128], devices[256], kernels[256];
    describe_method(report, method, sizeof method);
    join_texts(json_object_get(report, "devices"), devices, sizeof devices);
    join_texts(json_object_get(report, "kernels"), kernels, sizeof kernels);
    if (!quiet)
        say("wrote %s, centre %.2f%s, on %s (%s) in %.1f s", what,
            json_number_value(json_object_get(json_object_get(report, "settings"), "center")), method,
            devices, kernels, seconds);
}

struct description {
    char text[PATH_MAX + 192];
};

static struct description describe_output(const struct sink *sink) {
    const struct volume *volume = &sink->volume;
    const struct interval range = record_range(sink->report);
    struct description what;
    char times[32] = "", values[96] = "";
    if (volume->times > 0)
        snprintf(times, sizeof times, "%" PRId64 " x ", volume->times);
    if (!isnan(range.low))
        snprintf(values, sizeof values, ", %s for %g:%g", pixel_type_names[volume->pixel_type], range.low,
                 range.high);
    snprintf(what.text, sizeof what.text, "%s: %s%" PRId64 " x %" PRId64 " x %" PRId64 "%s",
             sink->draft.final_path, times, volume->slices, volume->height, volume->width, values);
    return what;
}

static void say_offsets(const json_t *report) {
    const json_t *parts = json_object_get(report, "stitched");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i), *offset = json_object_get(part, "offset");
        say("%s begins at slice %.2f, row %.2f and column %.2f, with a confidence of %.2f",
            message_text(part, "path"), json_number_value(json_array_get(offset, 0)),
            json_number_value(json_array_get(offset, 1)), json_number_value(json_array_get(offset, 2)),
            json_number_value(json_object_get(part, "confidence")));
    }
}

void summarise_volume(const struct sink *sink, double seconds, bool quiet) {
    if (!quiet)
        say_offsets(sink->report);
    summarise_report(sink->report, describe_output(sink).text, seconds, quiet);
}

void summarise_remade(const struct sink *sink, double seconds, bool quiet) {
    if (!quiet && !json_object_get(sink->report, "converted"))
        say_offsets(sink->report);
    say_warnings(sink->report);
    if (!quiet)
        say("wrote %s in %.1f s", describe_output(sink).text, seconds);
}

const char *find_daemon_misuse(const struct server_options *server, const struct private_flags *private) {
    return server->server[0] && private->devices[0]
               ? "--devices starts a private daemon, so it does not go with --server"
               : NULL;
}

bool upload_parse(const struct upload *upload, struct call *call, struct flag_group *groups) {
    return command_parse(call, groups, call->command == &batch_command ? SOME_OPERANDS : 1) &&
           command_check(call, find_daemon_misuse(&upload->server, &upload->private));
}
