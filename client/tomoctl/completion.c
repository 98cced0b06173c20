#include "client/tomoctl/completion.h"

#include <ctype.h>

static void print_flag(const struct field *field) {
    fputs("--", stdout);
    for (const char *at = field->name; *at; at++)
        putchar(*at == '_' ? '-' : *at);
}

/* Texts are left to bash, which offers files. */
static void print_values(const struct field *field) {
    if (field->kind == FIELD_BOOL)
        return;
    fputs("        ", stdout);
    print_flag(field);
    if (field->kind == FIELD_TEXT || field->kind == FIELD_ARRAY) {
        puts(") return ;;");
        return;
    }
    fputs(") is_value=1 words='", stdout);
    for (const char *const *choice = field->choices; choice && *choice; choice++)
        printf("%s ", *choice);
    const bool has_word =
        field->kind != FIELD_CHOICE && field->fallback && isalpha((unsigned char)field->fallback[0]);
    printf("%s %s' ;;\n", has_word ? field->fallback : "", field->word ? field->word : "");
}

static void for_each_field(const struct flag_group *groups, void (*print)(const struct field *),
                           const char *after) {
    for (const struct flag_group *group = groups; group->table; group++)
        for (const struct field *field = group->table; field->name; field++)
            if (field->help) {
                print(field);
                fputs(after, stdout);
            }
}

void completion_print_flags(const char *command, const struct flag_group *groups) {
    printf("    %s)\n        words='", command);
    for_each_field(groups, print_flag, " ");
    puts("--help'\n        case $previous in");
    for_each_field(groups, print_values, "");
    puts("        esac\n        ;;");
}

void completion_print(const struct command *const *commands, size_t count) {
    puts("# shellcheck shell=bash\n"
         "# Made by `tomoctl --completion`.\n"
         "_tomoctl() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words='' "
         "is_value=''\n"
         "    COMPREPLY=()\n"
         "    if [[ $word == = ]]; then word=''; elif [[ $previous == = ]]; then "
         "previous=${COMP_WORDS[COMP_CWORD - 2]}; fi\n"
         "    case ${COMP_WORDS[1]} in");
    for (size_t i = 0; i < count; i++)
        commands[i]->run(&(struct call){commands[i], .wants_completion = true}, &(struct error){0});
    fputs("    esac\n    ((COMP_CWORD > 1)) || is_value=1 words='", stdout);
    for (size_t i = 0; i < count; i++)
        printf("%s ", commands[i]->name);
    puts("--help --version'\n"
         "    [[ $is_value || $word == -* ]] || return\n"
         "    compopt +o default 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _tomoctl tomoctl");
}
