#include "client/batch/roster.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/batch/finder.h"
#include "client/batch/item.h"
#include "client/batch/table.h"
#include "client/formats/file_io.h"
#include "client/formats/name_pattern.h"

/* A scan that has failed may be waiting for a file of its own, or for room on the disk. */
#define RETRY_SETTLES 6

/* ---- Names */

static void folder_name(const char *input, char name[LONGEST_NAME + 1]) {
    struct place place;
    char folder[PATH_MAX];
    place_parse(&place, input, "");
    place.file[strlen(place.file) - has_suffix(place.file, "/")] = 0;
    folder_of(place.file, folder);
    input_name(folder, name);
}

static bool name_output(const char *pattern, const char *input, char output[PATH_MAX], struct error *error) {
    char name[LONGEST_NAME + 1], folder[LONGEST_NAME + 1], path[LONGEST_NAME + 1];
    input_name(input, name);
    folder_name(input, folder);
    const char *start = input + strspn(input, "./");
    const int length = (int)strlen(start) - has_suffix(start, "/"), kept = (int)min64(length, LONGEST_NAME);
    snprintf(path, sizeof path, "%.*s", kept, start + length - kept);
    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '_';
    return pattern_fill(output, pattern,
                        (struct name_field[]){{"{name}", name}, {"{folder}", folder}, {"{path}", path}, {0}},
                        "", error);
}

bool roster_check_pattern(const struct batch_options *options, struct error *error) {
    char output[PATH_MAX];
    return name_output(options->output, "scan.h5", output, error) &&
           sink_check_name(output, options->sink, error);
}

static bool counts(const struct item *item) {
    return item->state != ITEM_IGNORED && item->state != ITEM_NEW;
}

static bool refuse_clash(const struct item *first, const struct item *second, struct error *error) {
    char folders[2][LONGEST_NAME + 1];
    folder_name(first->path, folders[0]);
    folder_name(second->path, folders[1]);
    return fail(error, STATUS_INVALID,
                "%s and %s would both be written to %s: tell them apart with %s in the output", first->path,
                second->path, second->output,
                strcmp(folders[0], folders[1]) != 0 ? "{folder}, as in '{folder}_{name}'," : "{path}");
}

/* While it watches, only the scan that came later fails. */
static bool check_names(struct batch *batch, struct error *error) {
    json_t *owners = json_object();
    bool ok = true;
    for (int round = 0; round < 2; round++)
        for (struct item *item = batch->items; ok && item < batch->items + batch->count; item++) {
            if (!counts(item) || (item->state == ITEM_DONE) != (round == 0))
                continue;
            const json_t *owner = json_object_get(owners, item->output);
            if (!owner)
                json_object_set_new_nocheck(owners, item->output, json_integer(item - batch->items));
            else if (!refuse_clash(&batch->items[json_integer_value(owner)], item, error) &&
                     (ok = batch->options.watch))
                item_fail(item, error);
        }
    json_decref(owners);
    return ok;
}

/* ---- The table */

/* The row that suits it best. */
static bool choose_row(const struct batch *batch, struct item *item, struct error *error) {
    int best = 0;
    bool is_tied = false;
    item->row = NULL;
    for (size_t i = 0; i < json_array_size(batch->rows); i++) {
        json_t *row = json_array_get(batch->rows, i);
        const int match = table_match(row, item->name, item->path);
        is_tied = match > best ? false : is_tied || (match > 0 && match == best);
        item->row = match > best ? row : item->row;
        best = match > best ? match : best;
    }
    return !is_tied ||
           fail(error, STATUS_INVALID, "%s has two rows for %s", batch->options.table, item->name);
}

static bool check_rows(const struct batch *batch, struct error *error) {
    for (size_t i = 0; i < json_array_size(batch->rows); i++) {
        const json_t *row = json_array_get(batch->rows, i);
        const struct item *user = NULL;
        for (const struct item *item = batch->items; item < batch->items + batch->count; item++) {
            if (item->row == row && counts(item) && user)
                return fail(error, STATUS_INVALID,
                            "%s: the row '%s' suits both %s and %s: name each by its path",
                            batch->options.table, message_text(row, "name"), user->path, item->path);
            user = item->row == row && counts(item) ? item : user;
        }
        if (!user && batch->options.stage != STAGE_RANGES && batch->options.stage != STAGE_VOLUMES)
            return fail(error, STATUS_INVALID,
                        "%s: the row '%s' suits none of the scans: mend its name, or put # before it",
                        batch->options.table, message_text(row, "name"));
    }
    return true;
}

/* ---- The list */

static bool is_listed(const struct batch *batch, const char *path) {
    struct place place;
    char real[PATH_MAX];
    place_parse(&place, path, "");
    if (realpath(place.file, real))
        memcpy(place.file, real, sizeof real);
    char key[sizeof(struct place_text) + 1] = "\n"; /* which no operand begins with */
    snprintf(key + 1, sizeof key - 1, "%s", place_text(&place).text);
    const bool was = json_object_get(batch->known, key);
    json_object_set_new_nocheck(batch->known, key, json_true());
    return was;
}

static bool add_item(struct batch *batch, const char *path, struct error *error) {
    char name[LONGEST_NAME + 1], output[PATH_MAX];
    input_name(path, name);
    if (!name_output(batch->options.output, path, output, error))
        return false;
    struct item *item = &batch->items[batch->count++];
    *item = (struct item){strdup(path), strdup(name), strdup(output), .own_range = {NAN, NAN}};
    return ((item->path && item->name && item->output) || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
           choose_row(batch, item, error);
}

/* While it watches, a pattern may match nothing yet, and a folder may be away for a while. */
static bool add_items(struct batch *batch, struct error *error) {
    struct finder finder = {batch->known, json_array()};
    bool ok = true;
    for (int i = 0; ok && i < batch->operand_count; i++)
        ok = finder_add(&finder, batch->operands[i], error) ||
             (batch->options.watch && (batch->items || strpbrk(batch->operands[i], "*?[")));
    struct item *items =
        realloc(batch->items, ((size_t)batch->count + json_array_size(finder.found) + 1) * sizeof *items);
    batch->items = items ? items : batch->items;
    ok = ok && (items || fail(error, STATUS_NO_MEMORY, "out of memory"));
    for (size_t i = 0; ok && i < json_array_size(finder.found); i++) {
        const char *path = json_string_value(json_array_get(finder.found, i));
        ok = is_listed(batch, path) || add_item(batch, path, error);
    }
    json_decref(finder.found);
    return ok;
}

/* A scan is complete once its files have not changed for settle_s, and nobody has one open for writing. It is
 * opened only after its own path has been still for that long, since a reader's lock keeps a writer out. */
static void watch_item(struct batch *batch, struct item *item) {
    const double now = now_s(), settle_s = batch->options.settle_s;
    const uint64_t glance = item_glance(item), files = item->files;
    if (glance != item->glance) {
        item->glance = glance;
        item->looked_at = now;
        item->state = ITEM_NEW;
    }
    const double pause_s = item->state == ITEM_NEW      ? settle_s
                           : item->state == ITEM_FAILED ? RETRY_SETTLES * settle_s
                                                        : INFINITY;
    if (now < item->looked_at + pause_s)
        return;
    const bool has_failed = item->state == ITEM_FAILED;
    struct place place;
    item->looked_at = now;
    place_parse(&place, item->path, "");
    if (access(place.file, F_OK) != 0) { /* as when a writer renames it at the end */
        item->state = item->is_written ? ITEM_DONE : ITEM_IGNORED;
        return;
    }
    item_examine(batch, item);
    const bool is_growing = item->has_many_files && item->files != files && item->state != ITEM_DONE;
    if (is_growing || (item->state == ITEM_FAILED && item->failure && item->failure->status == STATUS_AGAIN))
        item->state = ITEM_NEW;
    /* The same files would fail the same way. */
    else if (has_failed && item->state == ITEM_PENDING && item->files == files && item->failure &&
             item->failure->status == STATUS_INVALID && item->has_run)
        item->state = ITEM_FAILED;
}

static void ignore_companions(struct batch *batch) {
    char real[PATH_MAX];
    for (struct item *item = batch->items; item < batch->items + batch->count; item++)
        if ((item->state == ITEM_FAILED ||
             (item->state == ITEM_PENDING && (item->is_only_flats || is_folder(item->path)))) &&
            realpath(item->path, real) && json_object_get(batch->used, real))
            item->state = ITEM_IGNORED;
}

bool roster_update(struct batch *batch, struct error *error) {
    const struct listener *listener = batch->listener;
    const double start = now_s();
    bool ok = add_items(batch, error);
    for (int64_t i = 0; ok && i < batch->count && (ok = listener->goes_on(listener, error)); i++) {
        if (batch->options.watch) {
            watch_item(batch, &batch->items[i]);
        } else {
            listener->progress(
                listener, &(struct progress){i, batch->count, "scans opened", .elapsed_s = now_s() - start});
            item_examine(batch, &batch->items[i]);
        }
    }
    listener->progress(listener, NULL);
    ignore_companions(batch);
    return ok && check_names(batch, error) && (batch->options.watch || check_rows(batch, error));
}

void roster_free(struct batch *batch) {
    for (struct item *item = batch->items; item < batch->items + batch->count; item++) {
        free(item->path);
        free(item->name);
        free(item->output);
        free(item->failure);
    }
    free(batch->items);
}
