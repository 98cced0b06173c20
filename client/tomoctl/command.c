#include "client/tomoctl/command.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <unistd.h>

#include "client/tomoctl/completion.h"

static atomic_bool interrupted;

void say(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    fprintf(stderr, "%stomoctl: %s\n", isatty(STDERR_FILENO) ? ERASE_LINE : "", line);
}

bool command_check(struct call *call, const char *reason) {
    const char *name = call->command->name;
    if (!reason)
        return true;
    say("%s", reason);
    fprintf(stderr, "Usage: tomoctl %s %s\nSee `tomoctl %s --help`.\n", name, call->command->synopsis, name);
    call->status = EXIT_USAGE;
    return false;
}

bool command_parse(struct call *call, struct flag_group *groups, int operands) {
    struct command_line line = {.groups = groups};
    struct error error;
    if (call->wants_completion) {
        completion_print_flags(call->command->name, groups);
        return false;
    }
    bool parsed = flags_parse(&line, call->argc, call->argv, &error);
    for (const struct flag_group *group = groups; group->table; group++)
        json_array_append_new(call->given, group->given);
    if (operands >= 0 && line.operand_count > operands && !line.wants_help)
        parsed = fail(&error, STATUS_INVALID, "unexpected argument '%s'%s", line.operands[operands],
                      operands > 0 ? ": give one input, and put any pattern in quotes" : "");
    if (parsed && line.wants_help) {
        printf("Usage: tomoctl %s %s\n%s.\n", call->command->name, call->command->synopsis,
               call->command->summary);
        flags_print_help(&line, stdout);
        call->status = EXIT_SUCCESS;
        return false;
    }
    call->inputs = line.operands;
    call->input_count = line.operand_count;
    call->input = line.operand_count > 0 ? line.operands[0] : NULL;
    return command_check(call, !parsed ? error.text
                               : operands != ANY_OPERANDS && line.operand_count < abs(operands)
                                   ? "the input is missing"
                                   : NULL);
}

static void note_signal(int number) {
    (void)number;
    interrupted = true;
}

void command_catch_signals(void) {
    /* A second signal ends the program at once. */
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(numbers[i], &action, NULL);
    }
    signal(SIGXFSZ, SIG_IGN); /* a file-size limit then fails the write, like a full disk */
}

bool command_goes_on(struct error *error) {
    return !interrupted || fail(error, STATUS_ABORTED, "interrupted");
}
