/* What tomoctl's commands share: their command lines, and how they end. */
#ifndef CLIENT_TOMOCTL_COMMAND_H
#define CLIENT_TOMOCTL_COMMAND_H

#include "client/recon/connection.h"

#include "proto/flags.h"

enum { EXIT_USAGE = 2, KEEP_GOING = -1 };

struct command {
    const char *name, *synopsis, *summary;
    int (*run)(const struct command *command, int argc, char **argv);
};
extern const struct command recon_command, project_command, center_command, feed_command, save_command,
    replay_command, web_command, keygen_command, phantom_command, status_command;

/* Parses the flags and checks the number of operands. Returns KEEP_GOING, or the exit status after printing
 * the help or the mistake. Call flags_free in either case. */
int command_parse(const struct command *command, struct command_line *line, int operands, int argc,
                  char **argv);
/* Both print the reason, and return the exit status. */
int command_misused(const struct command *command, const char *reason);
int command_result(bool ok, const struct error *error);

/* Prints a line on standard error, made printable. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* From now on SIGINT, SIGTERM and SIGHUP only make command_goes_on fail, so that the command can tidy up. */
void command_catch_signals(void);
bool command_goes_on(struct error *error);

#endif
