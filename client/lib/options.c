#include <math.h>
#include <stdlib.h>

#include "client/lib/client.h"

tomod_options *tomod_options_new(void) {
    tomod_options *options = malloc(sizeof *options);
    if (options && !(options->values = json_object())) {
        free(options);
        return NULL;
    }
    return options;
}

void tomod_options_free(tomod_options *options) {
    if (options)
        json_decref(options->values);
    free(options);
}

/* Jansson makes no value of text that is not UTF-8, or of a number that is not finite. */
static tomod_status set(tomod_options *options, const char *name, json_t *value) {
    return json_object_set_new(options ? options->values : NULL, name, value) == 0 ? TOMOD_OK : TOMOD_INVALID;
}

tomod_status tomod_options_set(tomod_options *options, const char *name, const char *value) {
    if (value || !options || !name)
        return set(options, name, json_string(value));
    json_object_del(options->values, name);
    return TOMOD_OK;
}

tomod_status tomod_options_set_number(tomod_options *options, const char *name, double value) {
    const bool whole = value == floor(value) && fabs(value) <= MAX_ID;
    return set(options, name, whole ? json_integer((json_int_t)value) : json_real(value));
}
