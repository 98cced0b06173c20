#include "client/feed/name.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define MAX_VALUE_BYTES 64

bool name_check(const char *pattern, struct error *error) {
    json_t *text = json_string(pattern);
    bool ok = text;
    json_decref(text);
    for (const char *at = pattern; ok && (at = strchr(at, '{')); at++)
        ok = at[1] != '}' && at[1 + strcspn(at + 1, "{}")] == '}';
    return ok || fail(error, STATUS_INVALID, "name must be UTF-8, with a word and } after each {, not '%s'",
                      pattern);
}

static void expand(char *out, size_t size, const char *key, int64_t number, json_t *header) {
    const json_t *value = header_find(header, key);
    const time_t now = time(NULL);
    struct tm parts;
    if (strcmp(key, "number") == 0)
        snprintf(out, size, "%05" PRId64, number);
    else if (strcmp(key, "time") == 0)
        strftime(out, size, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    else if (json_is_number(value))
        snprintf(out, size, "%.15g", json_number_value(value));
    else
        snprintf(out, size, "%s", json_is_string(value) ? json_string_value(value) : "none");
    for (char *at = out; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-' && (*at != '.' || at == out))
            *at = '_';
}

/* Of a checked pattern, from its opening brace. Returns the closing one. */
static const char *read_key(char key[MAX_KEY_BYTES + 1], const char *at) {
    const int length = (int)strcspn(at, "}");
    snprintf(key, MAX_KEY_BYTES + 1, "%.*s", length - 1, at + 1);
    return at + length;
}

uint64_t name_label(const char *pattern, json_t *header) {
    uint64_t label = 0;
    for (const char *at = pattern; (at = strchr(at, '{'));) {
        char key[MAX_KEY_BYTES + 1], number[32];
        at = read_key(key, at);
        const json_t *value = header_find(header, key);
        snprintf(number, sizeof number, "%lld", json_integer_value(value));
        if (strcmp(key, "number") != 0 && strcmp(key, "time") != 0 && strcmp(key, "frame") != 0 &&
            (json_is_string(value) || json_is_integer(value)))
            label = hash_text(label, json_is_string(value) ? json_string_value(value) : number);
    }
    return label;
}

void name_make(char name[MAX_NAME_BYTES + 1], const char *pattern, int64_t number, json_t *header) {
    size_t used = 0;
    name[0] = 0;
    for (const char *at = pattern; *at && used < MAX_NAME_BYTES; at++) {
        char key[MAX_KEY_BYTES + 1], piece[MAX_VALUE_BYTES + 1] = {*at};
        if (*at == '{') {
            at = read_key(key, at);
            expand(piece, sizeof piece, key, number, header);
        }
        used += (size_t)snprintf(name + used, MAX_NAME_BYTES + 1 - used, "%s", piece);
    }
    text_make_printable(name);
}
