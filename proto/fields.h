/* Tables that describe a struct's members, so that messages, settings, flags and the configuration
 * file are all parsed, checked and documented by the same code.
 *
 * Every value may be given as text. A table ends with a row whose name is NULL. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "proto/basics.h"
#include "proto/error.h"

struct interval {
    double low, high;
};

/* The member's type, and what it holds when its default is a word such as "auto" or "none". */
enum field_kind {
    FIELD_BOOL,     /* bool */
    FIELD_INTEGER,  /* int64_t; -1 */
    FIELD_BYTES,    /* int64_t, from "2GiB"; -1 */
    FIELD_REAL,     /* double; NaN */
    FIELD_LENGTH,   /* double in metres, from "0.65um"; NaN */
    FIELD_ENERGY,   /* double in keV, from "25keV"; NaN */
    FIELD_CHOICE,   /* int, an index into choices */
    FIELD_TEXT,     /* char[max + 1] */
    FIELD_RANGE,    /* struct range, from "A:B" or [A, B]; an open end is -1 */
    FIELD_INTERVAL, /* struct interval, from "LOW:HIGH" or [LOW, HIGH]; NaN */
    FIELD_OBJECT,   /* json_t *, borrowed; NULL */
    FIELD_ARRAY,    /* json_t *, borrowed; NULL */
};

static inline bool range_is_stated(struct range range) {
    return range.first > 0 || range.end >= 0;
}

struct field {
    const char *name;
    enum field_kind kind;
    size_t offset;
    const char *fallback; /* the default, as text; NULL if the field is required */
    double min, max;
    const char *const *choices; /* ends with NULL */
    const char *help;
    uint64_t flags; /* each table's own: see settings.h */
    /* A stored value is dropped when one of these, named with spaces between, is changed. "cone:bin" counts
     * only if the stored beam is a cone. */
    const char *follows;
    /* For a number whose default is one too, a word that makes it NaN. It makes an interval infinite. */
    const char *word;
    const char *section; /* the heading of this row and those after it, in a form or the manual */
};

const struct field *fields_find(const struct field *table, const char *name);
void fields_set_defaults(const struct field *table, void *target);

bool field_set(const struct field *field, void *target, json_t *value, struct error *error);
bool field_set_text(const struct field *field, void *target, const char *text, struct error *error);

/* Sets the members that `object` names, and refuses other names. `noun` says what they are: "setting". */
bool fields_update(const struct field *table, void *target, json_t *object, const char *noun,
                   struct error *error);
/* Defaults, then fields_update, then a check that no required field is absent. */
bool fields_parse(const struct field *table, void *target, json_t *object, const char *noun,
                  struct error *error);

json_t *field_to_json(const struct field *field, const void *source);
/* A new object that fields_parse reads back to the same values. */
json_t *fields_to_json(const struct field *table, const void *source);

/* Writes "a, b or c". */
void choices_describe(const char *const *choices, char *out, size_t size);

/* A size for people: bytes_text(n).text is like "1.5 GiB". */
struct bytes_text {
    char text[24];
};
struct bytes_text bytes_text(int64_t bytes);
/* Likewise a time, such as "40 s" or "12 min". */
struct bytes_text duration_text(double seconds);
