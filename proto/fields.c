#include "proto/fields.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct unit {
    const char *name;
    double factor;
};

static const struct unit no_units[] = {{"", 1}, {NULL, 0}};
static const struct unit byte_units[] = {
    {"", 1},     {"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40},
    {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9},     {"TB", 1e12},    {NULL, 0},
};
static const struct unit length_units[] = {
    {"nm", 1e-9}, {"um", 1e-6}, {"\u00b5m", 1e-6}, {"\u03bcm", 1e-6},
    {"mm", 1e-3}, {"cm", 1e-2}, {"m", 1},          {NULL, 0},
};
static const struct unit energy_units[] = {{"eV", 1e-3}, {"keV", 1}, {"MeV", 1e3}, {NULL, 0}};

static const struct {
    const char *expected;
    const struct unit *units;
    const char *base_unit;
} kinds[] = {
    [FIELD_BOOL] = {"true or false", NULL, ""},
    [FIELD_INTEGER] = {"a whole number", no_units, ""},
    [FIELD_BYTES] = {"a size such as 512MiB or 2GiB", byte_units, " bytes"},
    [FIELD_REAL] = {"a number", no_units, ""},
    [FIELD_LENGTH] = {"a length with its unit (nm, um, mm, cm or m), such as 0.65um", length_units, "m"},
    [FIELD_ENERGY] = {"an energy with its unit (eV, keV or MeV), such as 25keV", energy_units, "keV"},
    [FIELD_CHOICE] = {"", NULL, ""},
    [FIELD_TEXT] = {"text", NULL, ""},
    [FIELD_RANGE] = {"a range A:B of whole numbers, with A less than B", no_units, ""},
    [FIELD_INTERVAL] = {"LOW:HIGH, with LOW less than HIGH", no_units, ""},
    [FIELD_OBJECT] = {"an object", NULL, ""},
    [FIELD_ARRAY] = {"an array", NULL, ""},
};

const struct field *fields_find(const struct field *table, const char *name) {
    for (; table->name; table++)
        if (strcmp(table->name, name) == 0)
            return table;
    return NULL;
}

void choices_describe(const char *const *choices, char *out, size_t size) {
    size_t used = 0;
    out[0] = 0;
    for (size_t i = 0; choices[i] && used < size; i++) {
        const char *joint = i == 0 ? "" : choices[i + 1] ? ", " : " or ";
        used += (size_t)snprintf(out + used, size - used, "%s%s", joint, choices[i]);
    }
}

struct bytes_text bytes_text(int64_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct bytes_text out;
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, "%.4g %s", value, units[unit]);
    return out;
}

struct bytes_text duration_text(double seconds) {
    struct bytes_text out;
    if (seconds < 100 * 60)
        snprintf(out.text, sizeof out.text, seconds < 100 ? "%.0f s" : "%.0f min",
                 seconds < 100 ? seconds : seconds / 60);
    else
        snprintf(out.text, sizeof out.text, "%.3g h", seconds / 3600);
    return out;
}

/* The word that stands for "no value", which is as a rule the default. NULL if there is none. */
static const char *unset_word(const struct field *field) {
    const bool is_word = field->fallback && isalpha((unsigned char)field->fallback[0]) &&
                         field->kind != FIELD_BOOL && field->kind != FIELD_CHOICE &&
                         field->kind != FIELD_TEXT;
    return field->word && field->kind != FIELD_INTERVAL ? field->word : is_word ? field->fallback : NULL;
}

static void unset(const struct field *field, void *member) {
    switch (field->kind) {
    case FIELD_INTEGER:
    case FIELD_BYTES:
        *(int64_t *)member = -1;
        break;
    case FIELD_RANGE:
        *(struct range *)member = (struct range){0, -1};
        break;
    case FIELD_INTERVAL:
        *(struct interval *)member = (struct interval){NAN, NAN};
        break;
    case FIELD_OBJECT:
    case FIELD_ARRAY:
        *(json_t **)member = NULL;
        break;
    default:
        *(double *)member = NAN;
    }
}

static bool refuse(const struct field *field, const char *given, struct error *error) {
    char choices[256];
    const char *expected = kinds[field->kind].expected;
    if (field->kind == FIELD_CHOICE) {
        choices_describe(field->choices, choices, sizeof choices);
        expected = choices;
    }
    const char *word = field->kind < FIELD_OBJECT ? unset_word(field) : NULL;
    return fail(error, STATUS_INVALID, "%s must be %s%s%s, not '%s'", field->name, word ? word : "",
                word ? " or " : "", expected, given);
}

static bool check_limits(const struct field *field, double value, struct error *error) {
    const char *unit = kinds[field->kind].base_unit;
    return (value >= field->min && value <= field->max) ||
           fail(error, STATUS_INVALID, "%s is %.15g%s, but must be from %.15g to %.15g%s", field->name, value,
                unit, field->min, field->max, unit);
}

/* NaN if the text is not a number followed by one of the units. */
static double parse_quantity(const char *text, const struct unit *units) {
    char *rest;
    const double value = strtod(text, &rest);
    if (rest == text || !isfinite(value))
        return NAN;
    rest += strspn(rest, " ");
    for (; units->name; units++)
        if (strcmp(rest, units->name) == 0)
            return value * units->factor;
    return NAN;
}

static bool set_number(const struct field *field, void *member, const char *text, struct error *error) {
    const double value = parse_quantity(text, kinds[field->kind].units);
    if (isnan(value) || (field->kind == FIELD_INTEGER && value != floor(value)))
        return refuse(field, text, error);
    if (!check_limits(field, value, error))
        return false;
    if (field->kind == FIELD_INTEGER || field->kind == FIELD_BYTES)
        *(int64_t *)member = (int64_t)value;
    else
        *(double *)member = value;
    return true;
}

static bool set_pair(const struct field *field, void *member, const char *text, struct error *error) {
    char low_text[64];
    const char *colon = strchr(text, ':');
    if (!colon || colon - text >= (ptrdiff_t)sizeof low_text)
        return refuse(field, text, error);
    snprintf(low_text, sizeof low_text, "%.*s", (int)(colon - text), text);
    const bool whole = field->kind == FIELD_RANGE, open_end = whole && !colon[1];
    const double low = whole && colon == text ? 0 : parse_quantity(low_text, no_units);
    const double high = open_end ? field->max : parse_quantity(colon + 1, no_units);
    if (!(low < high) || (whole && (low != floor(low) || high != floor(high))))
        return refuse(field, text, error);
    if (!check_limits(field, low, error) || !check_limits(field, high, error))
        return false;
    if (whole)
        *(struct range *)member = (struct range){(int64_t)low, open_end ? -1 : (int64_t)high};
    else
        *(struct interval *)member = (struct interval){low, high};
    return true;
}

bool field_set_text(const struct field *field, void *target, const char *text, struct error *error) {
    void *member = (char *)target + field->offset;
    if (unset_word(field) && strcmp(text, unset_word(field)) == 0) {
        unset(field, member);
        return true;
    }
    switch (field->kind) {
    case FIELD_BOOL:
        if (strcmp(text, "true") != 0 && strcmp(text, "false") != 0)
            return refuse(field, text, error);
        *(bool *)member = text[0] == 't';
        return true;
    case FIELD_CHOICE:
        for (int i = 0; field->choices[i]; i++)
            if (strcmp(text, field->choices[i]) == 0) {
                *(int *)member = i;
                return true;
            }
        return refuse(field, text, error);
    case FIELD_TEXT:
        if ((double)strlen(text) > field->max)
            return fail(error, STATUS_INVALID, "%s has %zu bytes, but the limit is %.0f", field->name,
                        strlen(text), field->max);
        memcpy(member, text, strlen(text) + 1);
        return true;
    case FIELD_RANGE:
    case FIELD_INTERVAL:
        if (!field->word || strcmp(text, field->word) != 0)
            return set_pair(field, member, text, error);
        *(struct interval *)member = (struct interval){-INFINITY, INFINITY};
        return true;
    case FIELD_OBJECT:
    case FIELD_ARRAY:
        return refuse(field, text, error);
    default:
        return set_number(field, member, text, error);
    }
}

bool field_set(const struct field *field, void *target, json_t *value, struct error *error) {
    if (json_is_string(value))
        return field_set_text(field, target, json_string_value(value), error);
    if (json_is_null(value) && field->fallback)
        return field_set_text(field, target, field->fallback, error);
    if ((field->kind == FIELD_OBJECT && json_is_object(value)) ||
        (field->kind == FIELD_ARRAY && json_is_array(value))) {
        *(json_t **)((char *)target + field->offset) = value;
        return true;
    }
    char text[64] = "";
    const json_t *low = json_array_get(value, 0), *high = json_array_get(value, 1);
    if (json_array_size(value) == 2 && json_is_number(low) && json_is_number(high))
        snprintf(text, sizeof text, "%.17g:%.17g", json_number_value(low), json_number_value(high));
    else if (json_is_number(value))
        snprintf(text, sizeof text, "%.17g", json_number_value(value));
    else if (json_is_boolean(value))
        snprintf(text, sizeof text, "%s", json_is_true(value) ? "true" : "false");
    else
        return refuse(field,
                      json_is_object(value)  ? "{...}"
                      : json_is_array(value) ? "[...]"
                                             : "null",
                      error);
    return field->kind == FIELD_TEXT ? refuse(field, text, error)
                                     : field_set_text(field, target, text, error);
}

void fields_set_defaults(const struct field *table, void *target) {
    struct error ignored;
    for (; table->name; table++)
        if (table->fallback)
            field_set_text(table, target, table->fallback, &ignored);
}

bool fields_update(const struct field *table, void *target, json_t *object, const char *noun,
                   struct error *error) {
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        const struct field *field = fields_find(table, name);
        if (!field)
            return fail(error, STATUS_INVALID, "unknown %s '%s'", noun, name);
        if (!field_set(field, target, value, error))
            return false;
    }
    return true;
}

bool fields_parse(const struct field *table, void *target, json_t *object, const char *noun,
                  struct error *error) {
    fields_set_defaults(table, target);
    if (!fields_update(table, target, object, noun, error))
        return false;
    for (; table->name; table++)
        if (!table->fallback && !json_object_get(object, table->name))
            return fail(error, STATUS_INVALID, "the %s '%s' is missing", noun, table->name);
    return true;
}

json_t *field_to_json(const struct field *field, const void *source) {
    const void *member = (const char *)source + field->offset;
    const struct range *range = member;
    const struct interval *interval = member;
    switch (field->kind) {
    case FIELD_BOOL:
        return json_boolean(*(const bool *)member);
    case FIELD_INTEGER:
    case FIELD_BYTES:
        return *(const int64_t *)member == -1 && unset_word(field) ? json_string(field->fallback)
                                                                   : json_integer(*(const int64_t *)member);
    case FIELD_CHOICE:
        return json_string(field->choices[*(const int *)member]);
    case FIELD_TEXT:
        return json_string(member);
    case FIELD_RANGE:
        return range->end >= 0    ? json_sprintf("%lld:%lld", (long long)range->first, (long long)range->end)
               : range->first > 0 ? json_sprintf("%lld:", (long long)range->first)
                                  : json_string(field->fallback);
    case FIELD_INTERVAL:
        return isnan(interval->low)   ? json_string(field->fallback)
               : isinf(interval->low) ? json_string(field->word)
                                      : json_pack("[ff]", interval->low, interval->high);
    case FIELD_OBJECT:
    case FIELD_ARRAY:
        return *(json_t *const *)member ? json_deep_copy(*(json_t *const *)member) : json_null();
    default:
        break;
    }
    const double value = *(const double *)member;
    return isnan(value) ? json_string(unset_word(field))
           : field->kind == FIELD_REAL
               ? json_real(value)
               : json_sprintf("%.15g%s", value == 0 ? 0 : value, kinds[field->kind].base_unit);
}

json_t *fields_to_json(const struct field *table, const void *source) {
    json_t *object = json_object();
    for (; table->name; table++)
        json_object_set_new(object, table->name, field_to_json(table, source));
    return object;
}
