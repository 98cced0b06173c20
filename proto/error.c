#include "proto/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const names[STATUS_COUNT] = {
    "ok",    "end",       "again",  "timeout", "invalid", "unsupported",  "not_found", "state",
    "limit", "no_memory", "denied", "aborted", "device",  "disconnected", "system",
};

const char *status_name(enum status status) {
    return (unsigned)status < STATUS_COUNT ? names[status] : "unknown";
}

enum status status_from_name(const char *name) {
    for (int status = STATUS_AGAIN; name && status < STATUS_COUNT; status++)
        if (strcmp(name, names[status]) == 0)
            return (enum status)status;
    return STATUS_SYSTEM;
}

void text_make_printable(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        const size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 1;
        if (strnlen((char *)at, length) < length) {
            *at = 0;
            return;
        }
        if (at[0] == 0xc2 && at[1] < 0xa0) /* the C1 controls */
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7f)
            *at = '?';
    }
}

void error_set(struct error *error, enum status status, const char *format, ...) {
    struct error made = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    text_make_printable(made.text);
    *error = made;
}
