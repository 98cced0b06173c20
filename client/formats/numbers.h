/* Lists of numbers as people save them: one to a line, or all on one line, perhaps under a header.
 * Tables have the same count on each line. */
#pragma once

#include "proto/fields.h"

#define WIDEST_TABLE 13

struct numbers {
    double *values; /* the caller frees them, even after a failure */
    int64_t count;
    int64_t width;    /* how many make a line of a table or a dataset; 1 in a list */
    char units[32];   /* "" if they are not stated */
    char header[128]; /* the last line of text above them */
};

/* `text` has `size` bytes, and a zero after them. */
bool numbers_parse(struct numbers *numbers, const char *text, size_t size, struct error *error);
bool numbers_read(struct numbers *numbers, const char *path, struct error *error);
/* These take lists too. A first column that only counts the lines is left out. */
bool numbers_parse_table(struct numbers *numbers, const char *text, size_t size, struct error *error);
bool numbers_read_table(struct numbers *numbers, const char *path, struct error *error);

/* As settings spell them: "um" for "microns". */
const char *units_shorten(const char *units);
/* NaN if they are no length. With no unit, ESRF's libraries take metres, and so does this. */
double units_in_metres(const char *units);
