#include "client/batch/batch.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/batch/item.h"
#include "client/batch/lanes.h"
#include "client/batch/roster.h"
#include "client/batch/table.h"
#include "client/formats/file_io.h"

#define NAP_US 50000
#define LOOKS_PER_SETTLE 4

static int64_t count_in(const struct batch *batch, enum item_state state) {
    int64_t count = 0;
    for (int64_t i = 0; i < batch->count; i++)
        count += batch->items[i].state == state;
    return count;
}

static bool is_sound(const struct item *item) {
    return item->state == ITEM_PENDING || item->state == ITEM_DONE;
}

/* It holds all the scans' own. While the batch watches, it stays as the first scans have set it. */
static bool settle_range(struct batch *batch, struct error *error) {
    if (!batch->options.one_range || !isnan(batch->range.low))
        return true;
    if (batch->options.stage != STAGE_LIST && batch->options.stage != STAGE_REPORT &&
        !lanes_find_ranges(batch, error))
        return false;
    for (const struct item *item = batch->items; item < batch->items + batch->count; item++)
        if (is_sound(item) && item->takes_one_range)
            batch->range = (struct interval){fmin(batch->range.low, item->own_range.low),
                                             fmax(batch->range.high, item->own_range.high)};
    for (struct item *item = batch->items; item < batch->items + batch->count; item++)
        if (is_sound(item))
            item_compare(batch, item);
    return true;
}

/* Another program was to make it. That has put its own failure in the ledger, unless it never came so far. */
static void give_up_on(struct batch *batch, struct item *item) {
    json_t *entry = ledger_find_failure(&batch->report.ledger, item_subject(item));
    struct error reason;
    error_set(&reason, STATUS_STATE, "%s", entry ? message_text(entry, "error") : "it has not been made");
    item_fail(item, &reason);
    json_decref(entry);
}

static bool bring_ledger_up_to_date(struct batch *batch, struct error *error) {
    for (struct item *item = batch->items; item < batch->items + batch->count; item++) {
        if (item->state == ITEM_PENDING && batch->options.stage == STAGE_REPORT)
            give_up_on(batch, item);
        if (item->state == ITEM_FAILED)
            lanes_tell_failure(batch, item);
        if (item->state == ITEM_IGNORED && item->is_told) {
            ledger_forget_failure(&batch->report.ledger, item_subject(item));
            item->is_told = false;
            batch->report_is_stale = true;
        }
        if (item->state != ITEM_DONE || item->is_in_ledger)
            continue;
        if (!item_mend_entry(batch, item, error))
            return false;
        item->is_in_ledger = batch->report_is_stale = true;
    }
    return true;
}

static bool work(struct batch *batch, struct error *error) {
    const int stage = batch->options.stage;
    return settle_range(batch, error) && (stage == STAGE_RANGES || bring_ledger_up_to_date(batch, error)) &&
           (stage == STAGE_RANGES || stage == STAGE_REPORT || lanes_make_volumes(batch, error));
}

/* A signal is the usual way for it to end. */
static bool watch(struct batch *batch, struct error *error) {
    const struct listener *listener = batch->listener;
    if (!batch->options.quiet)
        batch->say("waiting for scans");
    while (work(batch, error)) {
        for (const double until = now_s() + batch->options.settle_s / LOOKS_PER_SETTLE;
             now_s() < until && listener->goes_on(listener, error);)
            usleep(NAP_US);
        if (batch->report_is_stale && report_is_due(&batch->report))
            batch->report_is_stale = !report_write(&batch->report, error);
        if (!listener->goes_on(listener, error) || !roster_update(batch, error))
            break;
    }
    return !listener->goes_on(listener, &(struct error){0});
}

json_t *batch_describe(const struct batch *batch) {
    json_t *scans = json_array();
    for (const struct item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->state != ITEM_IGNORED)
            json_array_append_new(
                scans, json_pack("{so so ss sb}", "input", json_string_nocheck(item->path), "output",
                                 json_string_nocheck(item->output), "state",
                                 item->state == ITEM_DONE     ? "done"
                                 : item->state == ITEM_FAILED ? "failed"
                                                              : "pending",
                                 "lacks_range",
                                 is_sound(item) && item->takes_one_range && isnan(item->own_range.low)));
    return json_pack(
        "{so so so*}", "scans", scans, "folder", json_string_nocheck(batch->report.ledger.folder), "range",
        isnan(batch->range.low) ? NULL : json_sprintf("%.17g:%.17g", batch->range.low, batch->range.high));
}

static bool begin(struct batch *batch, struct error *error) {
    const struct batch_options *options = &batch->options;
    char summary[PATH_MAX + 16];
    batch->known = json_object();
    batch->used = json_object();
    batch->range = options->known_range;
    ledger_init(&batch->report.ledger, options->output);
    snprintf(summary, sizeof summary, "%s" REPORT_SUMMARY, batch->report.ledger.folder);
    if (is_same_file(options->table, summary))
        return fail(error, STATUS_INVALID, "the report would replace the table, %s: give that another name",
                    summary);
    if (!roster_check_pattern(options, error) ||
        (options->table[0] && !(batch->rows = table_read(options->table, error))) ||
        !roster_update(batch, error))
        return false;
    if (!options->watch && count_in(batch, ITEM_IGNORED) == batch->count)
        return fail(error, STATUS_INVALID,
                    "the inputs hold no scans: HDF5 files, Nikon and Bruker scans, or folders of TIFF files");
    return options->stage == STAGE_LIST || report_open(&batch->report, options->output, error);
}

/* A report that left them out would look whole. */
static void note_unfinished(struct batch *batch, const struct error *cause) {
    struct error reason;
    error_set(&reason, cause->status, "the batch ended before this scan was made: %s", cause->text);
    for (struct item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->state == ITEM_PENDING) {
            item_fail(item, &reason);
            ledger_note_failure(&batch->report.ledger, item_subject(item), reason.text, &(struct error){0});
        }
}

static void summarise(const struct batch *batch) {
    int64_t written = 0;
    for (int64_t i = 0; i < batch->count; i++)
        written += batch->items[i].is_written && batch->items[i].state == ITEM_DONE;
    if (!batch->options.quiet)
        batch->say("%" PRId64 " written, %" PRId64 " there already, %" PRId64 " failed; %" PRId64
                   " doubtful in the report, %s" REPORT_PAGE,
                   written, count_in(batch, ITEM_DONE) - written, count_in(batch, ITEM_FAILED),
                   batch->report.counts[VERDICT_DOUBTFUL], batch->report.ledger.folder);
}

bool batch_run(struct batch *batch, struct error *error) {
    const int stage = batch->options.stage;
    if (!begin(batch, error))
        return false;
    if (stage == STAGE_LIST)
        return settle_range(batch, error);
    const bool ok = (batch->options.watch ? watch : work)(batch, error);
    if (!ok && stage == STAGE_ALL)
        note_unfinished(batch, error);
    if (stage == STAGE_ALL || stage == STAGE_REPORT) {
        if (!report_write(&batch->report, ok ? error : &(struct error){0}))
            return false;
        summarise(batch);
    }
    const int64_t failed = count_in(batch, ITEM_FAILED);
    return ok && (failed == 0 || fail(error, STATUS_INVALID, "%" PRId64 " of %" PRId64 " scans failed",
                                      failed, batch->count - count_in(batch, ITEM_IGNORED)));
}

void batch_close(struct batch *batch) {
    lanes_disconnect(batch);
    roster_free(batch);
    json_decref(batch->rows);
    json_decref(batch->known);
    json_decref(batch->used);
}
