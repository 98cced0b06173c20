/* What the commands that reconstruct show on standard error, and their flags. */
#pragma once

#include "client/recon/recon.h"
#include "client/tomoctl/command.h"

/* Prints warnings, draws a progress bar if there is a terminal, and cancels on a signal. */
extern const struct listener terminal;

/* On standard output. Takes over the value. */
bool print_json(json_t *value);
void say_warnings(const json_t *report);
/* Prints the report's warnings and, unless `quiet`, a line on what was written. */
void summarise_volume(const struct sink *sink, double seconds, bool quiet);
/* Likewise for one that was made from other volumes. */
void summarise_remade(const struct sink *sink, double seconds, bool quiet);
void summarise_report(const json_t *report, const char *what, double seconds, bool quiet);

/* The flags of an upload, as the groups that follow a command's own. */
enum { UPLOAD_OPTIONS = 1, UPLOAD_SETTINGS = 3 };
#define UPLOAD_FLAG_GROUPS(upload)                                                                           \
    [UPLOAD_OPTIONS] = {INPUT_HELP, source_fields, &(upload)->input.options, NULL},                          \
    {"Settings:", input_fields, &(upload)->input, NULL},                                                     \
    [UPLOAD_SETTINGS] = {NULL, settings_table, &(upload)->input.settings, NULL},                             \
    UPLOAD_DAEMON_GROUPS(upload)
#define UPLOAD_DAEMON_GROUPS(upload)                                                                         \
    {"The daemon. With none named or running, a private one is started:", server_fields, &(upload)->server,  \
     NULL},                                                                                                  \
    {                                                                                                        \
        NULL, private_fields, &(upload)->private, NULL                                                       \
    }

/* For command_check. */
const char *find_daemon_misuse(const struct server_options *server, const struct private_flags *private);
/* Like command_parse, for a command with those groups and its inputs. */
bool upload_parse(const struct upload *upload, struct call *call, struct flag_group *groups);
