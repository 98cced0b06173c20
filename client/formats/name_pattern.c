#include "client/formats/name_pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "client/formats/place.h"

static void make_file_name(const char *value, char out[LONGEST_NAME + 1]) {
    snprintf(out, LONGEST_NAME + 1, "%s", value);
    text_make_printable(out);
    for (char *at = out; *at; at++)
        if (strchr("/\\?", *at) || (at == out && strchr(".-", *at)))
            *at = '_';
}

static const struct name_field *field_at(const char *text, const struct name_field *fields) {
    for (; fields->name; fields++)
        if (strncmp(text, fields->name, strlen(fields->name)) == 0)
            return fields;
    return NULL;
}

static void list_fields(const struct name_field *fields, const char *last_joint, char out[128]) {
    int used = 0;
    for (int i = 0; fields[i].name; i++)
        used += snprintf(out + used, (size_t)(128 - used), "%s%s",
                         i == 0               ? ""
                         : fields[i + 1].name ? ", "
                                              : last_joint,
                         fields[i].name);
}

bool pattern_fill(char path[PATH_MAX], const char *pattern, const struct name_field *fields,
                  const char *ending, struct error *error) {
    char value[LONGEST_NAME + 1], names[128];
    int used = 0, filled = 0;
    for (const char *at = pattern; *at && used < PATH_MAX;) {
        const struct name_field *field = field_at(at, fields);
        if (!field && *at == '{') {
            list_fields(fields, " and ", names);
            return fail(error, STATUS_INVALID, "the output may have the fields %s, not '%s'", names, at);
        }
        make_file_name(field ? field->value : "", value);
        used += field ? snprintf(path + used, (size_t)(PATH_MAX - used), "%s%s", value, ending)
                      : snprintf(path + used, (size_t)(PATH_MAX - used), "%c", *at);
        filled += field != NULL;
        at += field ? strlen(field->name) : 1;
    }
    if (used + 1 >= PATH_MAX)
        return fail(error, STATUS_INVALID, "the output's path is too long");
    /* The pattern chooses the format, not a dot in the scan's name. */
    if (last_name(pattern)[0] && !strchr(last_name(pattern), '.'))
        memcpy(path + used, "/", 2);
    list_fields(fields, " or ", names);
    return filled > 0 ||
           fail(error, STATUS_INVALID, "the output needs %s, so that each scan has its own", names);
}

void pattern_folder(const char *pattern, char folder[PATH_MAX]) {
    char start[PATH_MAX];
    snprintf(start, sizeof start, "%.*s", (int)strcspn(pattern, "{"), pattern);
    folder_of(start, folder);
}

void input_name(const char *input, char name[LONGEST_NAME + 1]) {
    struct place place;
    char real[PATH_MAX];
    place_parse(&place, input, "");
    for (size_t length = strlen(place.file); length > 1 && place.file[length - 1] == '/';)
        place.file[--length] = 0;
    const char *last = last_name(place.file), *dot = strrchr(last, '.');
    if (!last[strspn(last, ".")] && realpath(place.file, real))
        last = last_name(real);
    const int length =
        (int)(dot && dot > last && !is_folder(place.file) ? (size_t)(dot - last) : strlen(last));
    if (snprintf(name, LONGEST_NAME + 1, "%.*s%s", length, last, place.object) > 0)
        for (char *slash = name; (slash = strchr(slash, '/'));)
            *slash = '_';
}
