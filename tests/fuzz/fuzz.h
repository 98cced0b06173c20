/* What the fuzzers share. */
#pragma once

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input up to any zero byte. The caller frees it. */
static inline char *as_text(const uint8_t *data, size_t size) {
    char *text = strndup(size ? (const char *)data : "", size);
    assert(text);
    return text;
}

/* A refusal has a code, and a sentence that is safe in a log. */
static inline void check_refusal(const struct error *error) {
    assert(error->status != STATUS_OK && error->text[0]);
    for (const char *at = error->text; *at; at++)
        assert((unsigned char)*at >= ' ');
}

/* One that a client is sent must also survive JSON. */
static inline void check_refusal_travels(const struct error *error) {
    json_t *message = message_from_error("error", error);
    check_refusal(error);
    assert(strcmp(message_text(message, "message"), error->text) == 0);
    json_decref(message);
}
