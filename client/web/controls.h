/* What the browsers may change. There is one set, so all of them see the same planes. */
#pragma once

#include "proto/fields.h"

#define MAX_FILTER_NAME 31
#define MAX_CONTROLS_BYTES 4096

enum { PLANE_XY, PLANE_XZ, PLANE_YZ, PLANE_PROJECTION, PLANE_COUNT };
extern const char *const plane_names[], *const span_names[];

/* NaN, -1 and "auto" leave the choice to the daemon and the scan. */
struct controls {
    int64_t scan;
    double x, y, row, center, tilt_deg, turn_deg;
    char filter[MAX_FILTER_NAME + 1];
    int span;
    char settings[MAX_CONTROLS_BYTES]; /* any others, as a JSON object; or "". The table has no row for it */
};
extern const struct field control_fields[];

/* Sets those that the JSON object names: all of them, or after a failure none. */
bool controls_change(struct controls *controls, json_t *change, struct error *error);
json_t *controls_describe(const struct controls *controls);

/* A new object with the options of a plane's view, as far as the controls set them. */
json_t *controls_view_options(const struct controls *controls, int plane);
