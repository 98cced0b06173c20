#include "client/formats/ini.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"

#define MAX_NAME 127

struct name {
    char text[MAX_NAME + 1];
};

static void trim(const char **text, const char **end) {
    while (*text < *end && isblank((unsigned char)**text))
        (*text)++;
    while (*text < *end && isblank((unsigned char)(*end)[-1]))
        (*end)--;
}

static struct name fold(const char *text, const char *end) {
    struct name name = {0};
    trim(&text, &end);
    for (int i = 0; i < MAX_NAME && text + i < end; i++)
        name.text[i] = (char)tolower((unsigned char)text[i]);
    return name;
}

static json_t *find(const json_t *object, const char *name) {
    return json_object_get(object, fold(name, name + strlen(name)).text);
}

static json_t *enter(struct ini *ini, const char *name) {
    if (!json_object_get(ini->sections, name))
        json_object_set_new_nocheck(ini->sections, name, json_object());
    return json_object_get(ini->sections, name);
}

/* Null marks a key that was given two values. That matters only if someone asks for it. */
static void add(json_t *section, const char *key, const char *text, const char *end) {
    trim(&text, &end);
    json_t *value = json_stringn_nocheck(text, (size_t)(end - text));
    const json_t *earlier = json_object_get(section, key);
    json_object_set_nocheck(section, key, !earlier || json_equal(earlier, value) ? value : json_null());
    json_decref(value);
}

bool ini_parse(struct ini *ini, const char *text, size_t size) {
    if (strlen(text) != size)
        return fail(&ini->error, STATUS_INVALID, "it is not plain text: save it as UTF-8");
    ini->sections = json_object();
    json_t *section = enter(ini, "");
    for (text = skip_byte_order_mark(text); *(text += strspn(text, " \t\r\n"));) {
        const char *end = text + strcspn(text, "\r\n"),
                   *sign = memchr(text, *text == '[' ? ']' : '=', (size_t)(end - text));
        if (sign && *text == '[')
            section = enter(ini, fold(text + 1, sign).text);
        else if (sign)
            add(section, fold(text, sign).text, sign + 1, end);
        text = end;
    }
    return true;
}

bool ini_read(struct ini *ini, const char *path) {
    size_t size;
    char *text = read_text_file(path, &size, &ini->error);
    const bool ok = text && (ini_parse(ini, text, size) ||
                             fail(&ini->error, ini->error.status, "%s: %s", path, ini->error.text));
    free(text);
    return ok;
}

void ini_free(struct ini *ini) {
    json_decref(ini->sections);
}

bool ini_is_sound(const struct ini *ini) {
    return ini->error.status == STATUS_OK;
}

void ini_refuse(struct ini *ini, enum status status, const char *format, ...) {
    char text[sizeof ini->error.text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (ini_is_sound(ini))
        error_set(&ini->error, status, "%s", text);
}

bool ini_has_section(const struct ini *ini, const char *section) {
    return find(ini->sections, section);
}

const char *ini_text(struct ini *ini, const char *section, const char *key, const char *fallback) {
    const json_t *value = find(find(ini->sections, section), key);
    if (json_is_null(value))
        ini_refuse(ini, STATUS_INVALID, "%s is given twice, with different values", key);
    return json_string_length(value) > 0 ? json_string_value(value) : fallback;
}

double ini_number(struct ini *ini, const char *section, const char *key, double fallback) {
    const char *text = ini_text(ini, section, key, NULL);
    if (!text && isnan(fallback))
        ini_refuse(ini, STATUS_INVALID, "[%s] has no %s", section, key);
    if (!text)
        return fallback;
    char *end;
    const double value = strtod(text, &end);
    if (!*end && isfinite(value))
        return value;
    ini_refuse(ini, STATUS_INVALID, "%s is '%.40s', not a number%s", key, text,
               *end == ',' ? ": write it with a decimal point and no comma" : "");
    return NAN;
}

double ini_positive(struct ini *ini, const char *section, const char *key) {
    const double value = ini_number(ini, section, key, NAN);
    if (value > 0)
        return value;
    ini_refuse(ini, STATUS_INVALID, "%s must be above 0, not %g", key, value);
    return NAN;
}

int64_t ini_count(struct ini *ini, const char *section, const char *key, int64_t most) {
    const double value = ini_number(ini, section, key, NAN);
    if (value >= 1 && value <= (double)most && value == floor(value))
        return (int64_t)value;
    ini_refuse(ini, STATUS_INVALID, "%s must be a whole number from 1 to %" PRId64 ", not %g", key, most,
               value);
    return 0;
}
