/* INI files, as scanners write them. Names are compared without case; texts need not be UTF-8. */
#pragma once

#include "proto/fields.h"

/* Starts zeroed. The first failure stays in `error`, so that a reader may check once, at its end. */
struct ini {
    json_t *sections;
    struct error error;
};

/* `text` has `size` bytes, and a zero after them. Call ini_free even after a failure. */
bool ini_parse(struct ini *ini, const char *text, size_t size);
bool ini_read(struct ini *ini, const char *path);
void ini_free(struct ini *ini);

bool ini_is_sound(const struct ini *ini);
void ini_refuse(struct ini *ini, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

bool ini_has_section(const struct ini *ini, const char *section);
/* A key with nothing after its sign counts as absent. One that has two different values is a failure. */
const char *ini_text(struct ini *ini, const char *section, const char *key, const char *fallback);
/* With a fallback of NaN the key is required. After a failure the result is NaN. */
double ini_number(struct ini *ini, const char *section, const char *key, double fallback);
/* These are required, and above zero. After a failure the count is 0. */
double ini_positive(struct ini *ini, const char *section, const char *key);
int64_t ini_count(struct ini *ini, const char *section, const char *key, int64_t most);
