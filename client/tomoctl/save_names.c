#include "client/tomoctl/save_names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "proto/message.h"

#define LONGEST_NAME 180 /* leaves room in a file's name for the rest of the pattern and a draft's suffix */
#define MOST_COPIES 10000

/* A name comes from another client, and must stay one harmless part of a path. */
static void make_file_name(const char *name, int64_t id, char out[LONGEST_NAME + 1]) {
    if (name[0])
        snprintf(out, LONGEST_NAME + 1, "%s", name);
    else
        snprintf(out, LONGEST_NAME + 1, "scan_%" PRId64, id);
    text_make_printable(out);
    for (char *at = out; *at; at++)
        if (strchr("/\\?", *at) || (at == out && strchr(".-", *at)))
            *at = '_';
}

/* A `copy` after the first is numbered after each of the fields. */
static bool fill_pattern(const char *pattern, const char *name, int64_t id, int copy, char path[PATH_MAX],
                         struct error *error) {
    char file_name[LONGEST_NAME + 1], number[16] = "";
    make_file_name(name, id, file_name);
    if (copy > 1)
        snprintf(number, sizeof number, "_%d", copy);
    int used = 0, fields = 0;
    while (*pattern && used < PATH_MAX) {
        const size_t room = (size_t)(PATH_MAX - used);
        const bool is_name = strncmp(pattern, "{name}", strlen("{name}")) == 0;
        const bool is_id = strncmp(pattern, "{id}", strlen("{id}")) == 0;
        if (*pattern == '{' && !is_name && !is_id)
            return fail(error, STATUS_INVALID, "the output may have the fields {name} and {id}, not '%s'",
                        pattern);
        used += is_name ? snprintf(path + used, room, "%s%s", file_name, number)
                : is_id ? snprintf(path + used, room, "%" PRId64 "%s", id, number)
                        : snprintf(path + used, room, "%c", *pattern);
        fields += is_name || is_id;
        pattern += is_name || is_id ? strcspn(pattern, "}") + 1 : 1;
    }
    return used >= PATH_MAX
               ? fail(error, STATUS_INVALID, "the output's path is too long")
               : fields > 0 || fail(error, STATUS_INVALID,
                                    "the output needs {name} or {id}, so that each scan has its own");
}

bool pattern_choose_path(const struct output_pattern *pattern, const char *name, int64_t id,
                         char path[PATH_MAX], struct error *error) {
    for (int copy = 1; copy <= MOST_COPIES; copy++) {
        if (!fill_pattern(pattern->text, name, id, copy, path, error))
            return false;
        if (pattern->sink.force || access(path, F_OK) != 0) {
            /* The pattern chooses the format, not a dot in the scan's name. */
            const char *last = last_name(pattern->text);
            if (last[0] && !strchr(last, '.'))
                snprintf(path + strlen(path), PATH_MAX - strlen(path), "/");
            return true;
        }
    }
    return fail(error, STATUS_LIMIT, "%d outputs of that name exist already", MOST_COPIES);
}

bool pattern_find_output(const struct output_pattern *pattern, const char *name, int64_t id,
                         const char *token, char path[PATH_MAX]) {
    struct error ignored;
    bool found = false;
    for (int copy = 1; token[0] && !found && copy <= MOST_COPIES; copy++) {
        if (!fill_pattern(pattern->text, name, id, copy, path, &ignored) || access(path, F_OK) != 0)
            break;
        json_t *record = record_read(path, &ignored);
        found = message_integer(record, "scan") == id &&
                strcmp(message_text(record, TOKEN_IN_RECORD), token) == 0;
        json_decref(record);
    }
    return found;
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
