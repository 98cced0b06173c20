/* What a user has chosen in the form: settings and input flags, as texts, just as they would be typed. */
#pragma once

#include <limits.h>

#include "proto/fields.h"

struct choices {
    json_t *settings, *options;
};

/* Checks them, and makes copies. Either may be NULL. Relative paths count from the folder that holds `scan`.
 * Call choices_free even after a failure. */
bool choices_take(struct choices *choices, json_t *settings, json_t *options, const char *scan,
                  struct error *error);
void choices_free(struct choices *choices);

/* Writes a file for --settings-from. */
bool choices_save(const struct choices *choices, const char *path, bool force, struct error *error);
/* What was chosen for a volume, or is in such a file, as a new object; or NULL. */
json_t *choices_load(const char *path, struct error *error);

/* The rows of both tables, for a page to make its form from. A new object. */
json_t *form_describe(void);

/* A path that the user typed, from the folder that holds `scan` if it is relative. It must be inside the
 * fence. */
bool choices_place(char path[PATH_MAX], const char *scan, struct error *error);
