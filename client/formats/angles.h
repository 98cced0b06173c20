/* Angles as users give them. */
#pragma once

#include "client/formats/numbers.h"

/* A new array of `count` angles in radians, from START:STOP in degrees or a text file. NULL on failure. */
double *angles_from_text(const char *text, bool inclusive, int64_t count, struct error *error);

/* From a list or a table in a text file. */
bool angles_read(struct numbers *angles, const char *path, struct error *error);

/* Whether the text is START:STOP, rather than the name of a file. */
bool angles_are_a_span(const char *text);
/* The size of that span, or NaN. */
double angles_span_deg(const char *text);
/* Converts them from their units; with none they are degrees. `name` is for the error. */
bool angles_to_radians(struct numbers *angles, const char *name, struct error *error);
