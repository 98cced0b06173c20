/* Reads a sweep's setting and values. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/recon/sweep.h"

static bool is_number(const struct field *field) {
    return field->kind == FIELD_REAL || field->kind == FIELD_INTEGER || field->kind == FIELD_LENGTH ||
           field->kind == FIELD_ENERGY;
}

static bool add_value(struct sweep *sweep, const char *text, struct error *error) {
    if (json_array_size(sweep->values) == MAX_SWEEP)
        return fail(error, STATUS_INVALID, "a sweep has at most %d values: raise its step", MAX_SWEEP);
    return field_set_text(sweep->field, &(struct settings){0}, text, error) &&
           (json_array_append_new(sweep->values, json_string(text)) == 0 ||
            fail(error, STATUS_INVALID, "a sweep's values must be UTF-8"));
}

/* In the field's own unit, whatever its limits are. */
static bool read_number(const struct field *field, const char *text, double *number, struct error *error) {
    const struct field plain = {field->name, field->kind == FIELD_INTEGER ? FIELD_REAL : field->kind,
                                .min = -1e30, .max = 1e30};
    return field_set_text(&plain, number, text, error);
}

/* All get the unit of STEP. */
static bool add_steps(struct sweep *sweep, char *text, struct error *error) {
    const char *parts[3];
    double numbers[3];
    for (int i = 0; i < 3; i++)
        if (!(parts[i] = strsep(&text, ":")) || (i == 2 && text))
            return fail(error, STATUS_INVALID, "a range of %s is LOW:HIGH:STEP", sweep->field->name);
    for (int i = 0; i < 3; i++)
        if (!read_number(sweep->field, parts[i], &numbers[i], error))
            return false;
    if (!(numbers[2] > 0) || !(numbers[1] >= numbers[0]))
        return fail(error, STATUS_INVALID,
                    "in LOW:HIGH:STEP, the step must be above 0, and HIGH no less than LOW");
    char *unit;
    const double per_unit = numbers[2] / strtod(parts[2], &unit);
    const double steps = floor((numbers[1] - numbers[0]) / numbers[2] + 1e-6);
    for (int i = 0; i <= steps; i++) {
        const double number = numbers[0] + numbers[2] * i;
        char value[64];
        snprintf(value, sizeof value, "%.10g%s", fabs(number) < 1e-9 * numbers[2] ? 0 : number / per_unit,
                 unit);
        if (!add_value(sweep, value, error))
            return false;
    }
    return true;
}

static char *trim(char *text) {
    for (char *end = strchr(text, 0); end > text && isspace((unsigned char)end[-1]);)
        *--end = 0;
    return text + strspn(text, " \t");
}

static bool read_values(struct sweep *sweep, char *list, struct error *error) {
    const char *name = sweep->field->name;
    const bool has_commas = strcmp(name, "roi") == 0 || strcmp(name, "air") == 0 ||
                            strcmp(name, "beam_hardening") == 0 || strcmp(name, "exclude_frames") == 0;
    if (has_commas && strchr(list, ',') && !strchr(list, ';'))
        return fail(error, STATUS_INVALID, "a value of %s may have commas, so put ; between the values",
                    name);
    const char *separator = strchr(list, ';') ? ";" : ",";
    for (char *item; (item = strsep(&list, separator));) {
        item = trim(item);
        const bool is_range = is_number(sweep->field) && strchr(item, ':');
        if (item[0] && !(is_range ? add_steps(sweep, item, error) : add_value(sweep, item, error)))
            return false;
    }
    return json_array_size(sweep->values) > 0 ||
           fail(error, STATUS_INVALID, "the sweep of %s has no values", name);
}

bool sweep_parse(struct sweep *sweep, const char *text, struct error *error) {
    char *copy = strdup(text), *list = copy;
    *sweep = (struct sweep){.values = json_array()};
    if (!copy)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    char *name = trim(strsep(&list, "="));
    name += strspn(name, "-");
    for (char *hyphen = name; (hyphen = strchr(hyphen, '-'));)
        *hyphen = '_';
    sweep->field = fields_find(settings_table, name);
    const bool ok =
        !list ? fail(error, STATUS_INVALID, "a sweep is NAME=A,B,C or NAME=LOW:HIGH:STEP, not '%s'", text)
        : !sweep->field ? fail(error, STATUS_INVALID, "there is no setting '%s' to vary", name)
                        : read_values(sweep, list, error);
    free(copy);
    return ok;
}
