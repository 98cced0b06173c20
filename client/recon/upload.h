/* Opens a scan and a job in a daemon for an input, with as much of the daemon's pool as that calls for. */
#pragma once

#include "client/recon/connection.h"
#include "client/recon/input.h"
#include "client/recon/sender.h"
#include "proto/plan/needs.h"

/* How long to wait for a daemon that keeps its state, and so is meant to come back. */
#define RECONNECT_S 120.0

/* An input, how to reach a daemon, and what is open there. Starts zeroed. */
struct upload {
    struct input input;
    struct server_options server;
    struct private_flags {
        char devices[512];
        int64_t memory;
    } private;

    struct projection {
        int64_t frames, columns;
        double *angles_rad; /* NULL unless the input is a volume, to project. upload_close frees it */
    } projection;

    const char *output;  /* connected scans keep their parts' volumes beside it for a while */
    bool borrows_client; /* the caller sets `client`, and disconnects it */
    bool is_private;     /* its scans are: see docs/protocol.md */
    bool is_windowed;    /* its jobs are a series', so a streamed scan keeps only its job's frames */
    bool is_held;        /* the scan that is open */
    bool is_frugal;      /* whether to ask for no more of the pool than the job must have */
    char epoch[SESSION_TOKEN_LENGTH + 1]; /* the daemon's */
    bool daemon_has_state;
    int64_t room_bytes; /* that the daemon had for scans, at the last plan */
    struct needs needs;
    tomod_client *client;
    tomod_job *job;
    struct sender sender; /* has the scan */
    tomod_scan *mask;
};
extern const struct field private_fields[];

/* `values` are settings. This fills upload->needs, and needs no daemon. */
bool upload_plan(struct upload *upload, json_t *values, struct error *error);
/* A private daemon gets the pool that upload->needs asks for. */
bool upload_connect(struct upload *upload, struct error *error);
/* Like upload_plan, for the room that the daemon has, once the upload's scan and job are closed. If it is the
 * first to connect, it sizes a private daemon. */
bool upload_plan_with_daemon(struct upload *upload, json_t *values, struct error *error);

/* Of the pool, what the whole scan would take. */
int64_t upload_held_bytes(struct upload *upload);

/* After that, a streamed scan with its job. If `masked`, the input's mask is sent and applied. */
bool upload_open_streamed(struct upload *upload, json_t *values, bool masked, struct error *error);
/* Or a scan for jobs that bring all their own settings: held, or streamed with a window of needs.rows. */
bool upload_open_plain(struct upload *upload, int kind, struct error *error);
/* Or a held scan with room for all the rows, with the input's mask, and no job. */
bool upload_open_whole(struct upload *upload, json_t *values, struct error *error);
/* Replaces the job by one on the same scan, with the same mask. `changes` are settings, or NULL. */
bool upload_open_job(struct upload *upload, json_t *changes, struct error *error);

/* A new object with the settings of a job that only finds the centre, or NULL. */
json_t *upload_center_values(struct upload *upload, struct error *error);

/* Waits this long for a daemon that has gone away, and removes what it still has of the upload. */
bool upload_reconnect(struct upload *upload, double seconds, struct error *error);

/* Deletes its scan, with the job and the mask. */
void upload_close_scan(struct upload *upload);
/* Closes the input too. Call it even after a failure. */
void upload_close(struct upload *upload);
