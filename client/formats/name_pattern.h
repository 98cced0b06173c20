/* Outputs' names with fields in them, such as 'DIR/{name}.h5'. */
#pragma once

#include <limits.h>
#include <stddef.h>

#include "proto/error.h"

#define LONGEST_NAME 180 /* leaves room in a file's name for the rest of the pattern and a draft's suffix */

/* A list ends with a row of NULL. */
struct name_field {
    const char *name, *value;
};

/* Each value stays one harmless part of a path, and `ending` follows it. Fails unless there is a field. */
bool pattern_fill(char path[PATH_MAX], const char *pattern, const struct name_field *fields,
                  const char *ending, struct error *error);
/* The folder that holds the first field, with a slash after it. */
void pattern_folder(const char *pattern, char folder[PATH_MAX]);

/* An input's last name without its extension, and with its object if it is FILE::OBJECT. */
void input_name(const char *input, char name[LONGEST_NAME + 1]);
