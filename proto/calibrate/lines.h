/* Repairs to a line of values. */
#pragma once

#include "proto/basics.h"

#define MEDIAN_REACH 15 /* at most */

float median_around(const float *line, int columns, int column, int reach);
/* Draws straight lines across the values that are NaN. False if all are. */
bool fill_holes(float *values, int count, ptrdiff_t step);
