/* What tomoctl's commands share: their command lines, and how they end. */
#pragma once

#include "client/recon/connection.h"

#include "proto/flags.h"

enum { EXIT_USAGE = 2, KEEP_GOING = -1 };

/* A command as it was typed. It lasts until the program ends. */
struct call {
    const struct command *command;
    int argc;
    char **argv;
    char **inputs;
    int input_count;
    const char *input;     /* the first */
    bool wants_completion; /* command_parse then only prints its flags for bash */
    json_t *given;         /* owns the flag groups' */
    int status;            /* KEEP_GOING, until the help or a mistake has been printed */
};

struct command {
    const char *name, *synopsis, *summary;
    bool (*run)(struct call *call, struct error *error);
};
extern const struct command recon_command, batch_command, convert_command, stitch_command, check_command,
    project_command, center_command, sweep_command, feed_command, save_command, replay_command, web_command,
    keygen_command, phantom_command, status_command;

#define SOME_OPERANDS (-1)
#define ANY_OPERANDS (-2)
/* Parses the flags, and checks the number of operands: 0, 1, SOME_OPERANDS or ANY_OPERANDS. False after
 * printing the help or a mistake. */
bool command_parse(struct call *call, struct flag_group *groups, int operands);
/* True if `reason` is NULL. Otherwise it prints that, as a mistake in the command line. */
bool command_check(struct call *call, const char *reason);

#define ERASE_LINE "\r\033[K"
/* Prints a line on standard error, made printable, in place of any progress bar. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* From now on SIGINT, SIGTERM and SIGHUP only make command_goes_on fail, so that the command can tidy up. */
void command_catch_signals(void);
bool command_goes_on(struct error *error);
