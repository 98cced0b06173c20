/* Settings for single scans, from a CSV file as a spreadsheet saves it. */
#pragma once

#include "proto/fields.h"

/* These return a new array of rows, or NULL. A row has the scan's "name", and objects of texts:
 * "settings", "options" for the input's flags, and "extras" for mask_from. */
json_t *table_parse(const char *text, size_t size, struct error *error);
json_t *table_read(const char *path, struct error *error);

/* How well a row's name suits a scan: 0 for not at all. A spreadsheet makes 7 of 007. */
enum { TABLE_BY_NUMBER = 1, TABLE_BY_NAME, TABLE_BY_PATH };
int table_match(const json_t *row, const char *name, const char *path);
