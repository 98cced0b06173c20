#include "client/tomoctl/save_output.h"

#include <inttypes.h>

#include "client/formats/record.h"

bool save_output_open(struct save_output *output, struct error *error) {
    char path[PATH_MAX];
    struct sink sink;
    if (!pattern_choose_path(&output->pattern, &(struct saved_scan){.window = -1}, path, error))
        return false;
    const bool ok = sink_open(&sink, path, output->pattern.sink, error);
    sink_close(&sink);
    output->report_is_stale = output->has_report;
    return ok && (!output->has_report || report_open(&output->report, output->pattern.text, error));
}

struct label {
    char text[MAX_NAME_BYTES + 64];
};

static struct label label_of(const struct saved_scan *named) {
    struct label label;
    const int used = named->name[0] ? snprintf(label.text, sizeof label.text, "%s", named->name)
                                    : snprintf(label.text, sizeof label.text, "scan_%" PRId64, named->id);
    if (named->window >= 0)
        snprintf(label.text + used, sizeof label.text - (size_t)used, "_t%06" PRId64, named->window);
    return label;
}

/* The volume matters more than its report. */
static void warn_unless(bool ok, const struct error *error) {
    if (!ok)
        say("warning: %s", error->text);
}

enum outcome save_output_write(struct save_output *output, const struct saved_scan *named,
                               tomod_client *client, json_t *values, bool may_be_written, json_t **record,
                               struct error *error) {
    const struct output_pattern *pattern = &output->pattern;
    const double start = now_s();
    char path[PATH_MAX];
    struct sink sink;
    if ((*record = may_be_written ? pattern_find_output(pattern, named, path) : NULL)) {
        if (!output->quiet)
            say("scan %" PRId64 " '%s' is in %s already", named->id, named->name, path);
        return WAS_WRITTEN;
    }
    if (!pattern_choose_path(pattern, named, path, error))
        return NOT_WRITTEN;
    /* A job on a ring names its copy of the frames instead. */
    json_t *additions = json_pack("{ss sI}", RECORD_TOKEN, named->token, "scan", (json_int_t)named->id);
    const bool opened = sink_open(&sink, path, pattern->sink, error);
    sink.additions = additions;
    tomod_scan *scan = NULL;
    const bool ok = opened && LIBRARY(tomod_scan_find, &scan, client, named->id, NULL) &&
                    recon_scan(scan, values, &sink, &terminal, error);
    tomod_scan_close(scan);
    if (ok) {
        *record = json_incref(sink.report);
        summarise_volume(&sink, now_s() - start, output->quiet);
    }
    if (ok && output->has_report) {
        warn_unless(ledger_note_volume(&output->report.ledger,
                                       (struct subject){label_of(named).text, NULL, path}, &sink,
                                       now_s() - start, error),
                    error);
        output->report_is_stale = true;
    }
    sink_close(&sink);
    json_decref(additions);
    /* Another writer may have taken the name meanwhile. */
    const bool is_taken = !pattern->sink.force && sink_exists(path);
    return ok                                                      ? WRITTEN
           : !opened || error->status == STATUS_SYSTEM || is_taken ? NOT_WRITTEN
                                                                   : NOT_RECONSTRUCTED;
}

void save_output_note_failure(struct save_output *output, const struct saved_scan *named,
                              const char *reason) {
    char path[PATH_MAX];
    struct error error;
    if (!output->has_report)
        return;
    warn_unless(pattern_choose_path(&output->pattern, named, path, &error) &&
                    ledger_note_failure(&output->report.ledger,
                                        (struct subject){label_of(named).text, NULL, path}, reason, &error),
                &error);
    output->report_is_stale = true;
}

void save_output_tend(struct save_output *output, bool at_once) {
    struct error error;
    if (!output->report_is_stale || !(at_once || report_is_due(&output->report)))
        return;
    warn_unless(report_write(&output->report, &error), &error);
    output->report_is_stale = false;
}
