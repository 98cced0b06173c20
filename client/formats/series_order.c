#include "client/formats/series_order.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"

#define MOST_FIELDS 16

/* A field is a run of digits in a name. */
struct name {
    json_t *path;
    size_t place;
    int count;
    double whole[MOST_FIELDS];
    double fraction[MOST_FIELDS]; /* its value after a decimal point, if it follows one; else NaN */
    double keys[MOST_FIELDS];
};

static void parse_name(struct name *name) {
    const char *text = last_name(json_string_value(name->path));
    for (const char *at = text; *(at += strcspn(at, "0123456789")) && name->count < MOST_FIELDS;
         name->count++) {
        const bool follows_point = at - text > 1 && at[-1] == '.' && isdigit((unsigned char)at[-2]);
        double value = 0, scale = 1;
        for (; isdigit((unsigned char)*at); at++) {
            value = 10 * value + (*at - '0');
            scale *= 10;
        }
        name->whole[name->count] = value;
        name->fraction[name->count] = follows_point ? value / scale : NAN;
    }
}

static int compare_keys(const void *a, const void *b) {
    const struct name *left = a, *right = b;
    for (int i = 0; i < MOST_FIELDS; i++)
        if (left->keys[i] != right->keys[i])
            return left->keys[i] < right->keys[i] ? -1 : 1;
    return left->place < right->place ? -1 : left->place > right->place;
}

static bool varies(const struct name *names, size_t count, int field) {
    for (size_t i = 1; i < count; i++)
        if (names[i].whole[field] != names[0].whole[field])
            return true;
    return false;
}

/* As in 10.25 and 11.5, but not in scan1.9 and scan1.10. */
static bool is_fraction(const struct name *names, size_t count, int field) {
    return field > 0 && !isnan(names[0].fraction[field]) && varies(names, count, field - 1);
}

/* By one field, or with -1 by all from the left. */
static void sort_by_field(struct name *names, size_t count, int chosen) {
    for (int field = 0; field < names[0].count; field++) {
        const bool fraction = is_fraction(names, count, field);
        for (size_t i = 0; i < count; i++)
            names[i].keys[field] = chosen >= 0 && field != chosen ? 0
                                   : fraction                     ? names[i].fraction[field]
                                                                  : names[i].whole[field];
    }
    qsort(names, count, sizeof *names, compare_keys);
}

/* The last field that counts the files, with few gaps; or -1. It leaves them sorted by that. */
static int sort_by_running_number(struct name *names, size_t count) {
    for (int field = names[0].count - 1; field >= 0; field--) {
        if (is_fraction(names, count, field))
            continue;
        sort_by_field(names, count, field);
        bool runs = names[count - 1].whole[field] - names[0].whole[field] < 2 * (double)count;
        for (size_t i = 1; runs && i < count; i++)
            runs = names[i].whole[field] > names[i - 1].whole[field];
        if (runs)
            return field;
    }
    return -1;
}

static bool sort_names(struct name *names, size_t count, int sort_by, struct error *error) {
    sort_by_field(names, count, -1);
    for (size_t i = 0; i < count; i++)
        names[i].place = i;
    if (sort_by == SORT_BY_NAME)
        return true;
    if (sort_by_running_number(names, count) < 0) {
        sort_by_field(names, count, -1);
        return sort_by == SORT_AUTO ||
               fail(error, STATUS_INVALID, "--sort-by number needs a running number in the files' names");
    }
    for (size_t i = 1; sort_by == SORT_AUTO && i < count; i++)
        if (names[i].place < names[i - 1].place)
            return fail(
                error, STATUS_INVALID,
                "the files' order is in doubt: %.150s follows %.150s by its running number, but not by its "
                "name. Give --sort-by number or --sort-by name, whichever order the angles are in",
                last_name(json_string_value(names[i].path)), last_name(json_string_value(names[i - 1].path)));
    return true;
}

bool series_put_in_order(json_t *series, int sort_by, bool *is_plain, struct error *error) {
    const size_t count = json_array_size(series);
    struct name *names = calloc(count, sizeof *names);
    if (!names)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    json_t *before = json_copy(series);
    bool in_one_folder = true;
    const char *first = json_string_value(json_array_get(series, 0));
    for (size_t i = 0; i < count; i++) {
        names[i] = (struct name){.path = json_array_get(before, i), .place = i};
        parse_name(&names[i]);
        const char *path = json_string_value(names[i].path);
        in_one_folder &= strncmp(path, first, (size_t)(last_name(first) - first)) == 0;
    }
    /* Numbered folders come before any number in a name. */
    const bool ok = (!in_one_folder && sort_by != SORT_BY_NUMBER) || sort_names(names, count, sort_by, error);
    for (size_t i = 0; i < count; i++)
        json_array_set(series, i, names[i].path);
    *is_plain = json_equal(series, before);
    json_decref(before);
    free(names);
    return ok;
}
