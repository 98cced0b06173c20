/* Where something is: a file, a folder or a pattern, and perhaps an object inside an HDF5 file. */
#pragma once

#include <limits.h>

#include "proto/error.h"

#define MAX_OBJECT_PATH 1024

/* Empty if there is no such thing. */
struct place {
    char file[PATH_MAX], object[MAX_OBJECT_PATH];
};

/* Reads FILE, FILE::OBJECT, or ::OBJECT for one in `own_file`. */
void place_parse(struct place *place, const char *text, const char *own_file);

struct place_text {
    char text[PATH_MAX + MAX_OBJECT_PATH + 2];
};
/* The form that place_parse reads. */
struct place_text place_text(const struct place *place);
