#include "client/formats/angles.h"

#include <math.h>
#include <stdlib.h>

double *angles_from_text(const char *text, bool inclusive, int64_t count, struct error *error) {
    char *colon, *end = NULL;
    const double start = strtod(text, &colon),
                 stop = colon > text && *colon == ':' ? strtod(colon + 1, &end) : NAN;
    if (!end || end == colon + 1 || *end || !isfinite(start) || !isfinite(stop) || start == stop) {
        error_set(error, STATUS_INVALID, "angles must be START:STOP in degrees, such as 0:180, not '%s'",
                  text);
        return NULL;
    }
    double *angles_rad = malloc((size_t)count * sizeof *angles_rad);
    if (!angles_rad)
        error_set(error, STATUS_NO_MEMORY, "out of memory");
    const double step = (stop - start) / (double)max64(1, count - inclusive);
    for (int64_t i = 0; angles_rad && i < count; i++)
        angles_rad[i] = (start + step * (double)i) * (M_PI / 180);
    return angles_rad;
}
