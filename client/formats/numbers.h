/* Lists of numbers as people save them: one to a line, or all on one line, perhaps under a header. */
#pragma once

#include "proto/fields.h"

struct numbers {
    double *values; /* the caller frees them, even after a failure */
    int64_t count;
    char units[32]; /* "" if they are not stated */
};

/* `text` has `size` bytes, and a zero after them. */
bool numbers_parse(struct numbers *numbers, const char *text, size_t size, struct error *error);
bool numbers_read(struct numbers *numbers, const char *path, struct error *error);
