#include "client/formats/angles.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/angle_table.h"
#include "client/formats/file_io.h"

static bool parse_span(const char *text, double *start, double *stop) {
    char *colon, *end = NULL;
    *start = strtod(text, &colon);
    *stop = colon > text && *colon == ':' ? strtod(colon + 1, &end) : NAN;
    return end && end > colon + 1 && !*end && isfinite(*start) && isfinite(*stop) && *start != *stop;
}

bool angles_are_a_span(const char *text) {
    double start, stop;
    return parse_span(text, &start, &stop);
}

double angles_span_deg(const char *text) {
    double start, stop;
    return parse_span(text, &start, &stop) ? fabs(stop - start) : NAN;
}

bool angles_to_radians(struct numbers *angles, const char *name, struct error *error) {
    const bool radians = strncasecmp(angles->units, "rad", 3) == 0;
    if (!radians && angles->units[0] && strncasecmp(angles->units, "deg", 3) != 0 &&
        strcmp(angles->units, "\u00b0") != 0)
        return fail(error, STATUS_INVALID, "%s is in '%s', not degrees or radians: give --angles", name,
                    angles->units);
    for (int64_t i = 0; !radians && i < angles->count; i++)
        angles->values[i] *= M_PI / 180;
    return true;
}

bool angles_read(struct numbers *angles, const char *path, struct error *error) {
    size_t size;
    *angles = (struct numbers){0};
    char *text = read_text_file(path, &size, error);
    const bool ok = text && ((angle_table_is_in(text) ? angle_table_parse(angles, text, error)
                                                      : numbers_parse(angles, text, size, error)) ||
                             fail(error, error->status, "%s: %s", path, error->text));
    free(text);
    return ok;
}

static double *read_list(const char *path, int64_t count, struct error *error) {
    struct numbers angles;
    if (angles_read(&angles, path, error) && angles_to_radians(&angles, path, error) &&
        (angles.count == count ||
         fail(error, STATUS_INVALID, "%s has %" PRId64 " angles for %" PRId64 " projections", path,
              angles.count, count)))
        return angles.values;
    free(angles.values);
    return NULL;
}

double *angles_from_text(const char *text, bool inclusive, int64_t count, struct error *error) {
    double start, stop;
    if (!parse_span(text, &start, &stop)) {
        if (access(text, F_OK) == 0)
            return read_list(text, count, error);
        error_set(error, STATUS_INVALID,
                  "angles must be START:STOP in degrees, such as 0:180, or a file that exists, not '%s'",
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
