#include "proto/flags.h"

#include <string.h>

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

/* Takes the flag at argv[*at], and moves past its value. */
static bool parse_flag(struct command_line *line, int argc, char **argv, int *at, struct error *error) {
    const char *flag = strcmp(argv[*at], "-o") == 0 ? "--output" : argv[*at];
    const int length = (int)strcspn(flag, "=");
    char name[64];
    snprintf(name, sizeof name, "%.*s", length - 2, flag[1] == '-' ? flag + 2 : "");
    replace(name, '-', '_');
    for (struct flag_group *group = line->groups; group->table; group++) {
        const struct field *field = fields_find(group->table, name);
        if (!field)
            continue;
        if (flag[length] == '=')
            return take(group, field, flag + length + 1, error);
        if (field->kind == FIELD_BOOL)
            return take(group, field, "true", error);
        if (++*at == argc)
            return fail(error, STATUS_INVALID, "%s needs a value", flag);
        return take(group, field, argv[*at], error);
    }
    return fail(error, STATUS_INVALID, "unknown flag %.*s", length, flag);
}

bool flags_parse(struct command_line *line, int argc, char **argv, struct error *error) {
    for (struct flag_group *group = line->groups; group->table; group++) {
        group->given = json_object();
        fields_set_defaults(group->table, group->target);
    }
    bool only_operands = false;
    for (int at = 1; at < argc; at++) {
        const char *word = argv[at];
        if (only_operands || word[0] != '-' || !word[1]) {
            if (line->operand_count == (int)COUNT_OF(line->operands))
                return fail(error, STATUS_INVALID, "unexpected argument '%s'", word);
            line->operands[line->operand_count++] = word;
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
