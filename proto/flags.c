#include "proto/flags.h"

#include <string.h>

#define NAME_SIZE 64
#define LEAST_ALIKE 4 /* letters */

static void replace(char *text, char old, char new) {
    for (; (text = strchr(text, old)); text++)
        *text = new;
}

static bool take(struct flag_group *group, const struct field *field, const char *text, struct error *error) {
    /* Paths need not be UTF-8. */
    json_t *value = json_string_nocheck(text);
    if (field->kind == FIELD_ARRAY) {
        json_t *list = json_incref(json_object_get(group->given, field->name));
        list = list ? list : json_array();
        json_array_append_new(list, value);
        value = list;
    }
    json_object_set_new(group->given, field->name, value);
    return field_set(field, group->target, value, error);
}

/* The field's name that a word such as --two-words=VALUE gives; empty if it is no such word. */
static void name_of(const char *flag, char name[NAME_SIZE]) {
    snprintf(name, NAME_SIZE, "%s", strncmp(flag, "--", 2) == 0 ? flag + 2 : "");
    name[strcspn(name, "=")] = 0;
    replace(name, '-', '_');
}

static struct flag_group *group_of(const struct command_line *line, const char *name) {
    struct flag_group *group = line->groups;
    while (group->table && !fields_find(group->table, name))
        group++;
    return group->table ? group : NULL;
}

/* Suggests the flag that begins most like it. */
static bool refuse_unknown(const struct command_line *line, const char *flag, const char *name,
                           struct error *error) {
    char nearest[NAME_SIZE] = "";
    size_t most = LEAST_ALIKE - 1;
    for (const struct flag_group *group = line->groups; group->table; group++)
        for (const struct field *field = group->table; field->name; field++) {
            size_t alike = 0;
            while (name[alike] && name[alike] == field->name[alike])
                alike++;
            if (field->help && alike > most) {
                most = alike;
                snprintf(nearest, sizeof nearest, "%s", field->name);
            }
        }
    replace(nearest, '_', '-');
    return fail(error, STATUS_INVALID, "unknown flag %.*s%s%s", (int)strcspn(flag, "="), flag,
                nearest[0] ? "; the nearest is --" : "", nearest);
}

/* Takes the flag at argv[*at], and moves past its value. */
static bool parse_flag(struct command_line *line, int argc, char **argv, int *at, struct error *error) {
    const char *flag = argv[*at], *equals = strchr(flag, '=');
    char name[NAME_SIZE], next[NAME_SIZE];
    name_of(strcmp(flag, "-o") == 0 ? "--output" : flag, name);
    struct flag_group *group = group_of(line, name);
    if (!group)
        return refuse_unknown(line, flag, name, error);
    const struct field *field = fields_find(group->table, name);
    if (equals || field->kind == FIELD_BOOL)
        return take(group, field, equals ? equals + 1 : "true", error);
    if (++*at == argc)
        return fail(error, STATUS_INVALID, "%s needs a value", flag);
    /* An empty shell variable leaves the next flag in the value's place. */
    name_of(argv[*at], next);
    if (group_of(line, next))
        return fail(error, STATUS_INVALID, "%s needs a value, but is followed by %s", flag, argv[*at]);
    return take(group, field, argv[*at], error);
}

bool flags_parse(struct command_line *line, int argc, char **argv, struct error *error) {
    for (struct flag_group *group = line->groups; group->table; group++) {
        group->given = json_object();
        fields_set_defaults(group->table, group->target);
    }
    bool only_operands = false;
    line->operands = argv + 1;
    for (int at = 1; at < argc; at++) {
        const char *word = argv[at];
        if (only_operands || word[0] != '-' || !word[1]) {
            line->operands[line->operand_count++] = argv[at];
        } else if (strcmp(word, "--") == 0) {
            only_operands = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            line->wants_help = true;
        } else if (!parse_flag(line, argc, argv, &at, error)) {
            return false;
        }
    }
    return true;
}

void flags_free(struct command_line *line) {
    for (struct flag_group *group = line->groups; group->table; group++)
        json_decref(group->given);
}

static void print_flag(const struct field *field, FILE *out) {
    static const char *const placeholders[] = {
        [FIELD_BOOL] = "",        [FIELD_INTEGER] = " N",      [FIELD_BYTES] = " SIZE",
        [FIELD_REAL] = " NUMBER", [FIELD_LENGTH] = " LENGTH",  [FIELD_ENERGY] = " ENERGY",
        [FIELD_CHOICE] = " NAME", [FIELD_TEXT] = " TEXT",      [FIELD_RANGE] = " A:B",
        [FIELD_OBJECT] = " JSON", [FIELD_ARRAY] = " TEXT ...", [FIELD_INTERVAL] = " LOW:HIGH",
    };
    char flag[64], choices[256];
    snprintf(flag, sizeof flag, "%s--%s%s", strcmp(field->name, "output") == 0 ? "-o, " : "", field->name,
             placeholders[field->kind]);
    replace(flag, '_', '-');
    fprintf(out, "  %-26s %s", flag, field->help);
    if (field->kind == FIELD_CHOICE) {
        choices_describe(field->choices, choices, sizeof choices);
        fprintf(out, ": %s", choices);
    }
    if (field->fallback && field->fallback[0] && field->kind != FIELD_BOOL && field->kind != FIELD_ARRAY)
        fprintf(out, " [%s]", field->fallback);
    fputc('\n', out);
}

void flags_print_help(const struct command_line *line, FILE *out) {
    for (const struct flag_group *group = line->groups; group->table; group++) {
        if (group->title)
            fprintf(out, "\n%s\n", group->title);
        for (const struct field *field = group->table; field->name; field++)
            if (field->help)
                print_flag(field, out);
    }
}
