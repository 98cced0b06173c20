#include "client/tomoctl/save_names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "client/formats/name_pattern.h"
#include "client/formats/record.h"
#include "proto/message.h"

#define MOST_COPIES 10000

/* A `copy` after the first is numbered after each of the fields. */
static bool fill_pattern(const char *pattern, const struct saved_scan *scan, int copy, char path[PATH_MAX],
                         struct error *error) {
    char id[24], unnamed[32], ending[48] = "";
    snprintf(id, sizeof id, "%" PRId64, scan->id);
    snprintf(unnamed, sizeof unnamed, "scan_%s", id);
    if (scan->window >= 0)
        snprintf(ending, sizeof ending, "_t%06" PRId64, scan->window);
    if (copy > 1)
        snprintf(ending + strlen(ending), 16, "_%d", copy);
    return pattern_fill(
        path, pattern,
        (struct name_field[]){{"{name}", scan->name[0] ? scan->name : unnamed}, {"{id}", id}, {0}}, ending,
        error);
}

bool pattern_choose_path(const struct output_pattern *pattern, const struct saved_scan *scan,
                         char path[PATH_MAX], struct error *error) {
    for (int copy = 1; copy <= MOST_COPIES; copy++) {
        if (!fill_pattern(pattern->text, scan, copy, path, error))
            return false;
        if (pattern->sink.force || !sink_exists(path))
            return true;
    }
    return fail(error, STATUS_LIMIT, "%d outputs of that name exist already", MOST_COPIES);
}

json_t *pattern_find_output(const struct output_pattern *pattern, const struct saved_scan *scan,
                            char path[PATH_MAX]) {
    struct error ignored;
    for (int copy = 1; scan->token[0] && copy <= MOST_COPIES; copy++) {
        if (!fill_pattern(pattern->text, scan, copy, path, &ignored) || !sink_exists(path))
            break;
        json_t *record = sink_is_whole(path) ? record_read(path, &ignored) : NULL;
        if (message_integer(record, "scan") == scan->id &&
            strcmp(message_text(record, RECORD_TOKEN), scan->token) == 0)
            return record;
        json_decref(record);
    }
    return NULL;
}

char *pattern_watcher_name(const struct output_pattern *pattern) {
    const char *text = pattern->text, *slash = memrchr(text, '/', strcspn(text, "{"));
    char folder[PATH_MAX] = ".", real[PATH_MAX], *name = NULL;
    if (slash)
        snprintf(folder, sizeof folder, "%.*s", (int)(slash + 1 - text), text);
    const char *known = realpath(folder, real) ? real : folder;
    if (asprintf(&name, "save %s%s%s", known, known[strlen(known) - 1] == '/' ? "" : "/",
                 slash ? slash + 1 : text) < 0)
        return NULL;
    json_t *as_text = json_string(name);
    for (char *at = name; !as_text && *at; at++) /* a path need not be UTF-8 */
        *at = (char)(*at & 0x80 ? 'a' + (*at & 0x7f) % 26 : *at);
    json_decref(as_text);
    return name;
}
