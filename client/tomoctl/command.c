#include "client/tomoctl/command.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>

#include "proto/limits.h"

#define AT(member) offsetof(struct server_options, member)
const struct field server_fields[] = {
    {"server", FIELD_TEXT, AT(server), "", .max = 511,
     .help = "The daemon, as ipc://PATH or tcp://HOST:PORT [$TOMOD_SERVER, or the system's]"},
    {"key_file", FIELD_TEXT, AT(key_file), "", .max = PATH_MAX - 1,
     .help = "This client's key, from `tomoctl keygen`, for TCP [$TOMOD_KEY_FILE]"},
    {"server_key", FIELD_TEXT, AT(server_key), "", .max = 255,
     .help = "The daemon's public key, for TCP [$TOMOD_SERVER_KEY]"},
    {"connections", FIELD_INTEGER, AT(connections), "auto", 0, MAX_LINKS - 1,
     .help = "Data connections; auto is 8 over TCP"},
    {"timeout_s", FIELD_REAL, AT(timeout_s), "10", 0.5, 86400,
     .help = "Seconds that the daemon may be silent"},
    {0},
};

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

tomod_error *library_error(void) {
    static _Thread_local tomod_error error;
    return &error;
}

bool library_ok(tomod_status status, struct error *error) {
    return status == TOMOD_OK || fail(error, (enum status)status, "%s", library_error()->text);
}

bool options_add(tomod_options *options, json_t *values, struct error *error) {
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value) {
        const tomod_status status = json_is_number(value)
                                        ? tomod_options_set_number(options, name, json_number_value(value))
                                        : tomod_options_set(options, name, json_string_value(value));
        if (status != TOMOD_OK)
            return fail(error, STATUS_INVALID, "%s must be UTF-8 text", name);
    }
    return true;
}

bool command_connect(tomod_client **out, const struct server_options *server, tomod_options *options,
                     struct error *error) {
    tomod_options *own = options ? NULL : tomod_options_new();
    options = options ? options : own;
    tomod_options_set(options, "name", "tomoctl");
    tomod_options_set_number(options, "timeout_s", server->timeout_s);
    if (server->connections >= 0)
        tomod_options_set_number(options, "connections", (double)server->connections);
    const bool has_keys = (tomod_options_set(options, "key_file", server->key_file) == TOMOD_OK &&
                           tomod_options_set(options, "server_key", server->server_key) == TOMOD_OK) ||
                          fail(error, STATUS_INVALID, "key_file and server_key must be UTF-8 text");
    *out = NULL;
    const bool ok =
        has_keys && LIBRARY(tomod_connect, out, server->server[0] ? server->server : NULL, options);
    tomod_options_free(own);
    return ok;
}
