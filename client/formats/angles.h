/* Angles as users give them. */
#ifndef CLIENT_FORMATS_ANGLES_H
#define CLIENT_FORMATS_ANGLES_H

#include "proto/fields.h"

/* A new array of `count` angles in radians, from START:STOP in degrees. NULL on failure. */
double *angles_from_text(const char *text, bool inclusive, int64_t count, struct error *error);

#endif
