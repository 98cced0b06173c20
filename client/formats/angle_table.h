/* Angles as one column of a table, such as a Nikon scanner's .ang and _ctdata.txt, or a CSV file. */
#pragma once

#include "client/formats/numbers.h"

/* Whether the text has a header with several names, some of them like an angle's, or lines like "1: 0.5". */
bool angle_table_is_in(const char *text);
bool angle_table_parse(struct numbers *angles, const char *text, struct error *error);
