/* Series of numbered files. A series is a JSON array of paths, which need not be UTF-8. */
#pragma once

#include "client/formats/reel.h"

/* Like strcmp, but numbers count by their values. */
int series_compare(const char *a, const char *b);
/* A file, the TIFF files of a folder, or what a pattern matches, sorted by the numbers in their names.
 * NULL if there are none. */
json_t *series_list(const char *path, struct error *error);
/* Moves the files whose names begin with `prefix`, in any case, to a new series. */
json_t *series_split_off(json_t *series, const char *prefix);
/* Drops the files that are in `others` too. */
void series_drop(json_t *series, const json_t *others);
/* Fails unless the names differ in their numbers alone. */
bool series_check_names(const json_t *series, struct error *error);
void series_warn_of_gaps(const json_t *series, struct findings *findings);
