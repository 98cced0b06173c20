#include "client/batch/item.h"

#include <math.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/recon/recon.h"
#include "client/volumes/convert.h"
#include "proto/hash.h"

/* Of the rule by which stamps are made. */
#define STAMP_VERSION 1
#define RANGE_NOTE ".range"

struct subject item_subject(const struct item *item) {
    return (struct subject){item->name, item->path, item->output};
}

void item_fail(struct item *item, const struct error *reason) {
    item->is_told &= item->failure && strcmp(item->failure->text, reason->text) == 0;
    item->state = ITEM_FAILED;
    if (item->failure || (item->failure = malloc(sizeof *item->failure)))
        *item->failure = *reason;
}

/* ---- Opening */

static json_t *with_row(json_t *typed, const struct item *item, const char *group) {
    json_t *values = json_copy(typed);
    json_object_update(values, json_object_get(item->row, group));
    return values;
}

/* Call upload_close even after a failure. */
static bool open_item(const struct batch *batch, const struct item *item, struct upload *upload,
                      const struct listener *listener, struct error *error) {
    const char *mask = message_text(json_object_get(item->row, "extras"), "mask_from");
    json_t *options = with_row(batch->typed_options, item, "options"),
           *settings = with_row(batch->typed_settings, item, "settings");
    *upload = (struct upload){.input = {.listener = listener, .joins_parts = true},
                              .output = item->output,
                              .borrows_client = true,
                              .is_private = batch->flags->is_private,
                              .client = batch->connection ? batch->connection->client : NULL};
    memcpy(upload->input.settings_from, batch->flags->input.settings_from,
           sizeof upload->input.settings_from);
    const bool ok = input_open(&upload->input, item->path, options, settings, error) &&
                    input_open_mask(&upload->input, mask[0] ? mask : batch->options.mask_from, error);
    json_decref(options);
    json_decref(settings);
    return ok;
}

/* ---- Stamps */

uint64_t item_glance(const struct item *item) {
    struct place place;
    place_parse(&place, item->path, "");
    return hash_file(HASH_START, place.file);
}

static uint64_t hash_files(const struct input *input) {
    const json_t *lists[] = {input->source.findings.files, input->mask.findings.files};
    uint64_t hash = HASH_START;
    for (size_t k = 0; k < COUNT_OF(lists); k++)
        for (size_t i = 0; i < json_array_size(lists[k]); i++)
            hash = hash_file(hash, json_string_value(json_array_get(lists[k], i)));
    return hash;
}

/* However they were spelled. Defaults are left out, so that a release with more of them changes nothing. A
 * path's last name is enough, since its file counts too. */
static uint64_t hash_fields(uint64_t hash, const struct field *table, const void *values,
                            const void *defaults) {
    for (const struct field *field = table; field->name; field++) {
        json_t *own = field_to_json(field, values), *usual = field_to_json(field, defaults);
        char *text = json_equal(own, usual) ? NULL : json_dumps(own, JSON_ENCODE_ANY);
        if (text)
            hash = hash_text(hash_text(hash, field->name),
                             table == source_fields && !strstr(text, "::") ? last_name(text) : text);
        free(text);
        json_decref(own);
        json_decref(usual);
    }
    return hash;
}

static bool takes_one_range(const struct batch *batch, const struct input *input) {
    return batch->options.one_range && isinf(input->settings.output_range.low);
}

static uint64_t hash_settings(const struct input *input) {
    struct settings settings;
    struct source_options options;
    fields_set_defaults(settings_table, &settings);
    fields_set_defaults(source_fields, &options);
    return hash_fields(hash_fields(HASH_START, settings_table, &input->settings, &settings), source_fields,
                       &input->options, &options);
}

static uint64_t scan_stamp(const struct item *item) {
    return hash_bytes(item->files, &item->settings, sizeof item->settings);
}

/* What the output's record says of it. */
static json_t *describe(const struct batch *batch, const struct item *item) {
    const struct sink_options *sink = &batch->options.sink;
    uint64_t stamp =
        hash_bytes(scan_stamp(item), (bool[]){sink->parts, sink->compress, sink->pyramid}, 3 * sizeof(bool));
    if (item->takes_one_range)
        stamp = hash_bytes(stamp, &batch->range, sizeof batch->range);
    struct place place;
    char real[PATH_MAX];
    place_parse(&place, item->path, "");
    const uint64_t input =
        hash_text(hash_text(HASH_START, realpath(place.file, real) ? real : place.file), place.object);
    return json_pack("{si ss ss}", "format_version", STAMP_VERSION, "input", hash_digits(input).text, "stamp",
                     hash_digits(stamp).text);
}

/* ---- What there is to do */

/* The scan may have moved since, and then its pixels tell. */
static bool check_ownership(const struct item *item, const json_t *record, const json_t *wanted,
                            struct error *error) {
    const json_t *stored = json_object_get(record, RECORD_BATCH), *input = json_object_get(record, "input");
    if (!stored)
        return fail(error, STATUS_INVALID,
                    "%s exists, and no batch wrote it: move it away, or name another output", item->output);
    return json_equal(json_object_get(stored, "input"), json_object_get(wanted, "input")) ||
           (strcmp(message_text(input, "fingerprint"), item->fingerprint.text) == 0 &&
            access(message_text(input, "path"), F_OK) != 0) ||
           fail(error, STATUS_INVALID,
                "%s is the volume of another scan, %s: tell them apart with {folder} or {path} in the output",
                item->output, message_text(input, "path"));
}

/* Fails if the output is there, and is not this scan's from a batch. */
static bool look_at_output(const struct batch *batch, const struct item *item, bool *is_current,
                           struct error *error) {
    *is_current = false;
    if (!sink_exists(item->output))
        return true;
    json_t *record = record_read(item->output, &(struct error){0}), *wanted = describe(batch, item);
    const bool ok = check_ownership(item, record, wanted, error);
    *is_current = ok &&
                  json_equal(json_object_get(json_object_get(record, RECORD_BATCH), "stamp"),
                             json_object_get(wanted, "stamp")) &&
                  sink_is_whole(item->output);
    json_decref(record);
    json_decref(wanted);
    return ok;
}

void item_compare(struct batch *batch, struct item *item) {
    struct error error;
    bool is_current;
    if (!look_at_output(batch, item, &is_current, &error))
        item_fail(item, &error);
    else
        item->state =
            is_current && (!batch->options.sink.force || item->is_written) ? ITEM_DONE : ITEM_PENDING;
}

/* Other scans' frames, flats and darks may lie in files and folders that look like scans. */
static void note_use(struct batch *batch, const struct item *item, const json_t *files) {
    char last_folder[PATH_MAX] = "", folder[PATH_MAX], real[PATH_MAX];
    struct place own;
    place_parse(&own, item->path, "");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(files, i));
        const bool is_image = is_named_tiff(path);
        folder_of(path, folder);
        if (is_image && strcmp(folder, last_folder) == 0)
            continue;
        memcpy(last_folder, is_image ? folder : "", is_image ? sizeof folder : 1);
        if (!is_same_file(is_image ? folder : path, own.file) && realpath(is_image ? folder : path, real))
            json_object_set_new_nocheck(batch->used, real, json_true());
    }
}

static void recall_range(const struct batch *batch, struct item *item) {
    json_t *note = ledger_find(&batch->report.ledger, item->output, RANGE_NOTE);
    item->own_range = (struct interval){NAN, NAN};
    if (strcmp(message_text(note, "stamp"), hash_digits(scan_stamp(item)).text) == 0)
        json_unpack(note, "{sF sF}", "low", &item->own_range.low, "high", &item->own_range.high);
    json_decref(note);
}

static void take_stock(const struct batch *batch, struct item *item, const struct input *input) {
    item->files = hash_files(input);
    item->settings = hash_settings(input);
    item->fingerprint = input->fingerprint;
    item->has_many_files = false;
    for (size_t i = 0; i < json_array_size(input->source.findings.files); i++)
        item->has_many_files |=
            strcmp(json_string_value(json_array_get(input->source.findings.files, i)), item->path) != 0;
    item->takes_one_range = takes_one_range(batch, input);
}

/* As when --flats names a file among the inputs. */
static bool is_only_flats(const struct source *source) {
    const struct source_stack *projections = &source->stacks[STACK_PROJECTIONS];
    bool is = false;
    for (const struct source_stack *stack = projections + 1; stack < source->stacks + STACK_COUNT; stack++)
        is |= stack->frames > 0 && stack->frames == projections->frames &&
              stack->runs[0].frames.first == projections->runs[0].frames.first &&
              strcmp(stack->runs[0].reel->name, projections->runs[0].reel->name) == 0;
    return is;
}

void item_examine(struct batch *batch, struct item *item) {
    const struct listener quiet = {NULL, batch->listener->progress, batch->listener->goes_on};
    struct upload upload;
    struct error error;
    item->is_in_ledger = false;
    if (!is_folder(item->path) && record_exists(item->path)) {
        item->state = ITEM_IGNORED;
        return;
    }
    const bool ok = open_item(batch, item, &upload, &quiet, &error) &&
                    upload_plan(&upload, upload.input.values, &error) &&
                    source_check_output(&upload.input.source, item->output, &error);
    const struct source *source = &upload.input.source;
    note_use(batch, item, source->findings.files);
    take_stock(batch, item, &upload.input);
    if (ok) {
        item->pixels = (double)source->stacks[STACK_PROJECTIONS].frames *
                       (double)range_count(upload.needs.rows) * (double)source->columns;
        item->pool_bytes = upload.needs.pool_bytes;
        item->slice_bytes = upload.needs.slice_bytes;
        item->is_only_flats = is_only_flats(source);
        recall_range(batch, item);
        item_compare(batch, item);
    } else {
        item_fail(item, &error);
    }
    upload_close(&upload);
}

/* ---- Work */

/* An output that is a folder must not be made yet. */
static bool make_folder_of(const char *output) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)strlen(output) - has_suffix(output, "/"), output);
    return make_folders_for(path);
}

bool item_find_range(const struct batch *batch, struct item *item, const struct listener *listener,
                     struct error *error) {
    struct upload upload;
    struct sink probe;
    sink_open_probe(&probe);
    bool ok = open_item(batch, item, &upload, listener, error) && recon_input(&upload, &probe, error);
    if (ok) {
        item->own_range = digest_grey_range(&probe.digest);
        ok = ledger_store(&batch->report.ledger, item->output, RANGE_NOTE,
                          json_pack("{ss sf sf}", "stamp", hash_digits(scan_stamp(item)).text, "low",
                                    item->own_range.low, "high", item->own_range.high),
                          error);
    }
    sink_close(&probe);
    upload_close(&upload);
    return ok;
}

bool item_make(const struct batch *batch, struct item *item, const struct listener *listener, json_t **report,
               struct error *error) {
    const double start = now_s();
    struct upload upload;
    struct sink sink;
    struct sink_options options = batch->options.sink;
    bool is_current;
    sink_open_probe(&sink);
    bool ok = open_item(batch, item, &upload, listener, error);
    if (ok) { /* the files may have changed since they were examined */
        take_stock(batch, item, &upload.input);
        json_object_set_new(upload.input.additions, RECORD_BATCH, describe(batch, item));
    }
    if (ok && item->takes_one_range)
        upload.input.settings.output_range = batch->range;
    options.force = sink_exists(item->output);
    ok = ok && look_at_output(batch, item, &is_current, error) &&
         (make_folder_of(item->output) ||
          fail(error, STATUS_SYSTEM, "cannot make the folder for %s: %m", item->output)) &&
         sink_open(&sink, item->output, options, error) && recon_input(&upload, &sink, error) &&
         ledger_note_volume(&batch->report.ledger, item_subject(item), &sink, now_s() - start, error);
    *report = ok ? json_incref(sink.report) : NULL;
    sink_close(&sink);
    upload_close(&upload);
    return ok;
}

static void show_nothing(const struct listener *listener, const struct progress *progress) {
    (void)listener, (void)progress;
}

/* A volume that cannot be read again, such as a picture, gets an entry without thumbnails. */
bool item_mend_entry(const struct batch *batch, const struct item *item, struct error *error) {
    const struct listener quiet = {NULL, show_nothing, batch->listener->goes_on};
    json_t *entry = ledger_find(&batch->report.ledger, item->output, LEDGER_ENTRY),
           *wanted = describe(batch, item);
    const bool is_there = json_equal(json_object_get(json_object_get(entry, RECORD_BATCH), "stamp"),
                                     json_object_get(wanted, "stamp"));
    json_decref(entry);
    json_decref(wanted);
    if (is_there) {
        ledger_forget_failure(&batch->report.ledger, item_subject(item));
        return true;
    }
    struct volume_file file = {0};
    struct sink probe;
    sink_open_probe(&probe);
    if (!volume_file_open(&file, item->output, error) ||
        !convert_run(&file, conversion_plain(&quiet), &probe, error)) {
        sink_close(&probe);
        sink_open_probe(&probe);
    }
    json_decref(probe.report);
    probe.report = record_read(item->output, error);
    const bool ok = probe.report && quiet.goes_on(&quiet, error) &&
                    ledger_note_volume(&batch->report.ledger, item_subject(item), &probe, NAN, error);
    sink_close(&probe);
    volume_file_close(&file);
    return ok;
}
