/* Command lines, read from tables of fields: the field `pixel_size` is the flag --pixel-size. */
#pragma once

#include "proto/fields.h"

struct flag_group {
    const char *title; /* in the help */
    const struct field *table;
    void *target;  /* gets the defaults, then the flags; a FIELD_ARRAY flag may repeat */
    json_t *given; /* made by flags_parse: the flags that were typed, as text. The caller frees it */
};

struct command_line {
    struct flag_group *groups; /* ends with a group whose table is NULL */
    bool wants_help;
    char **operands; /* within argv, where they are gathered over the flags */
    int operand_count;
};

/* Reads `--name value`, `--name=value`, and -o for --output. Values may begin with a minus sign. */
bool flags_parse(struct command_line *line, int argc, char **argv, struct error *error);
void flags_free(struct command_line *line);
void flags_print_help(const struct command_line *line, FILE *out);
