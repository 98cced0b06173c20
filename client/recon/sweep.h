/* One slice for each of a setting's values, as a stack or a contact sheet. */
#pragma once

#include "client/formats/sink.h"
#include "client/recon/tuner.h"

#define MAX_SWEEP 10000

struct sweep {
    const struct field *field;
    json_t *values; /* texts, as they would be typed. The caller frees it, even after a failure */
};

/* Reads NAME=A,B,C, where a number may also be LOW:HIGH:STEP. Values with commas have semicolons between. */
bool sweep_parse(struct sweep *sweep, const char *text, struct error *error);

/* Takes the middle one of the slices that the settings ask for, and publishes the output. A PNG becomes a
 * contact sheet. */
bool sweep_run(struct tuner *tuner, json_t *options, json_t *settings, const struct sweep *sweep,
               const char *output, struct sink_options sink_options, json_t **report, struct error *error);
