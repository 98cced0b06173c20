/* The order of files whose names hold several numbers, such as an angle and a running number. */
#pragma once

#include "proto/fields.h"

enum { SORT_AUTO, SORT_BY_NAME, SORT_BY_NUMBER };

/* Takes a series from series_list whose names differ in their numbers alone, and sorts it. Fails where the
 * order is in doubt. *is_plain says whether it kept the order of the names' digits. */
bool series_put_in_order(json_t *series, int sort_by, bool *is_plain, struct error *error);
