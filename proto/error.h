/* Failures, as every part reports them: a stable code for programs and a sentence for people. */
#pragma once

#include <stdbool.h>

/* The numbers are those of tomod_status in the public header; the names travel on the wire. */
enum status {
    STATUS_OK,
    STATUS_END,
    STATUS_AGAIN,
    STATUS_TIMEOUT,
    STATUS_INVALID,
    STATUS_UNSUPPORTED,
    STATUS_NOT_FOUND,
    STATUS_STATE,
    STATUS_LIMIT,
    STATUS_NO_MEMORY,
    STATUS_DENIED,
    STATUS_ABORTED,
    STATUS_DEVICE,
    STATUS_DISCONNECTED,
    STATUS_SYSTEM,
    STATUS_COUNT
};

struct error {
    enum status status;
    char text[512];
};

/* The text is made printable, and may be built from error->text itself. */
void error_set(struct error *error, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For `return fail(...)` in functions that return whether they succeeded. */
#define fail(...) (error_set(__VA_ARGS__), false)

const char *status_name(enum status status);
/* A code from a later release reads as STATUS_SYSTEM. */
enum status status_from_name(const char *name);

/* Replaces control characters, so that a client's text cannot forge log lines or drive a terminal,
 * and drops a UTF-8 sequence that truncation has cut. */
void text_make_printable(char *text);
