/* Writes one volume for `tomoctl save`, and keeps its report. */
#pragma once

#include "client/batch/report.h"
#include "client/tomoctl/save_names.h"
#include "client/tomoctl/terminal.h"

struct save_output {
    struct output_pattern pattern;
    bool quiet, has_report;

    struct report report;
    bool report_is_stale;
};

enum outcome { WRITTEN, WAS_WRITTEN, NOT_WRITTEN, NOT_RECONSTRUCTED };

/* So that a mistake in the pattern shows now, not after the night's first scan. */
bool save_output_open(struct save_output *output, struct error *error);
/* `values` are settings. If it `may_be_written`, its volume is looked for first. *record becomes a new
 * object, or NULL. */
enum outcome save_output_write(struct save_output *output, const struct saved_scan *named,
                               tomod_client *client, json_t *values, bool may_be_written, json_t **record,
                               struct error *error);
void save_output_note_failure(struct save_output *output, const struct saved_scan *named, const char *reason);
/* Writes the report if it has changed: at once, or else only if that is due. */
void save_output_tend(struct save_output *output, bool at_once);
