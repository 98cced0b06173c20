#include "proto/warnings.h"

#include <stdarg.h>
#include <string.h>

#include "proto/error.h"

json_t *warnings_new(void) {
    return json_pack("{s[] s[]}", "warnings", "warning_codes");
}

void warnings_add(json_t *report, const char *code, const char *format, ...) {
    char text[MAX_WARNING_BYTES + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_make_printable(text);
    json_t *kept = json_string(text);
    for (char *at = text; !kept && *at; at++) /* JSON is UTF-8, and a file's name need not be */
        *at = *at & 0x80 ? '?' : *at;
    json_array_append_new(json_object_get(report, "warnings"), kept ? kept : json_string(text));
    json_array_append_new(json_object_get(report, "warning_codes"), json_string(code));
}

/* A daemon of release 1.0 gives no codes, and then nothing is left out. */
void warnings_copy(json_t *report, const json_t *from, const char *code) {
    const json_t *texts = json_object_get(from, "warnings"), *codes = json_object_get(from, "warning_codes");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const char *own = json_string_value(json_array_get(codes, i));
        if (!code || !own || strcmp(own, code) == 0)
            warnings_add(report, own ? own : "", "%s", json_string_value(json_array_get(texts, i)));
    }
}

void warnings_drop(json_t *report, const char *code) {
    json_t *texts = json_object_get(report, "warnings"), *codes = json_object_get(report, "warning_codes");
    for (size_t i = json_array_size(codes); i-- > 0;)
        if (strcmp(json_string_value(json_array_get(codes, i)), code) == 0) {
            json_array_remove(texts, i);
            json_array_remove(codes, i);
        }
}

void warnings_merge(json_t *report, const json_t *from) {
    const json_t *texts = json_object_get(from, "warnings"), *own = json_object_get(report, "warnings");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        size_t k = 0;
        while (k < json_array_size(own) && !json_equal(json_array_get(own, k), json_array_get(texts, i)))
            k++;
        if (k == json_array_size(own))
            warnings_add(report, json_string_value(json_array_get(json_object_get(from, "warning_codes"), i)),
                         "%s", json_string_value(json_array_get(texts, i)));
    }
}
