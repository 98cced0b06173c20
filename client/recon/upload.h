/* Opens a scan and a job in a daemon for an input, with as much of the daemon's pool as that calls for. */
#ifndef CLIENT_RECON_UPLOAD_H
#define CLIENT_RECON_UPLOAD_H

#include "client/recon/input.h"
#include "client/recon/sender.h"
#include "client/tomoctl/command.h"

/* The flags of a command that reconstructs from files, and what it makes of them. Starts zeroed. */
struct upload {
    struct input input;
    struct server_options server;
    struct private_flags {
        char devices[512];
        int64_t memory;
    } private;

    /* Set these before the first job is opened. */
    int64_t most_rows;  /* that any of the command's jobs reconstructs */
    double spread_rows; /* that one slice of a cone needs beyond its own */
    struct projection {
        int64_t frames, columns;
        double *angles_rad; /* NULL unless the input is a volume, to project. upload_close frees it */
    } projection;

    int growth; /* how often a private daemon's pool has been doubled */
    tomod_client *client;
    tomod_job *job;
    struct sender sender; /* has the scan */
    tomod_scan *mask;
};
extern const struct field private_fields[];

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

/* Like command_parse, for a command with those groups and one operand. */
int upload_parse(const struct upload *upload, const struct command *command, struct command_line *line,
                 int argc, char **argv);

/* Each of these closes the scan and the job before it, and connects if need be. `values` are the settings. */

/* A streamed scan with a job. If `wide`, the window holds as many of the job's rows as the pool allows. */
bool upload_open_streamed(struct upload *upload, json_t *values, bool wide, struct error *error);
/* A held scan of these rows alone, numbered from 0, and no job. */
bool upload_open_held(struct upload *upload, json_t *values, struct range rows, struct error *error);

/* Replaces the job by one on the same scan. `changes` are settings, or NULL. */
bool upload_open_job(struct upload *upload, json_t *changes, struct error *error);
/* If the input has a mask, sends it and replaces the job by one that applies it. Call it before sending. */
bool upload_apply_mask(struct upload *upload, struct error *error);
/* Whether the scan's window holds all the rows that the job reads. */
bool upload_holds_job(const struct upload *upload);
/* A new object, or NULL. */
json_t *upload_get_report(const struct upload *upload, struct error *error);

/* Closes the input too. Call it even after a failure. */
void upload_close(struct upload *upload);

#endif
