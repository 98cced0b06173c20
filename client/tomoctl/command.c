#include "client/tomoctl/command.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>

static atomic_bool interrupted;

void say(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    fprintf(stderr, "tomoctl: %s\n", line);
}

int command_misused(const struct command *command, const char *reason) {
    say("%s", reason);
    fprintf(stderr, "Usage: tomoctl %s %s\nSee `tomoctl %s --help`.\n", command->name, command->synopsis,
            command->name);
    return EXIT_USAGE;
}

int command_result(bool ok, const struct error *error) {
    if (!ok)
        say("%s", error->text);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_parse(const struct command *command, struct command_line *line, int operands, int argc,
                  char **argv) {
    struct error error;
    const bool parsed = flags_parse(line, argc, argv, &error);
    if (line->operand_count > operands && !line->wants_help) {
        error_set(&error, STATUS_INVALID, "unexpected argument '%s'%s", line->operands[operands],
                  operands > 0 ? ": give one input, and put any pattern in quotes" : "");
        return command_misused(command, error.text);
    }
    if (!parsed)
        return command_misused(command, error.text);
    if (line->wants_help) {
        printf("Usage: tomoctl %s %s\n%s.\n", command->name, command->synopsis, command->summary);
        flags_print_help(line, stdout);
        return EXIT_SUCCESS;
    }
    return line->operand_count < operands ? command_misused(command, "the input is missing") : KEEP_GOING;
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
