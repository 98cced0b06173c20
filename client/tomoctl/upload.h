/* Sends a scan from its files, as a streamed scan, reading on several threads straight into the input ring.
 */
#ifndef CLIENT_TOMOCTL_UPLOAD_H
#define CLIENT_TOMOCTL_UPLOAD_H

#include <stdatomic.h>

#include "client/formats/source.h"
#include "client/tomoctl/command.h"
#include "client/tomoctl/crew.h"
#include "proto/settings.h"

/* The flags of a command that reconstructs from files, and what it makes of them. */
struct upload {
    struct source_options source_options;
    struct server_options server;
    struct private_flags {
        char devices[512];
        int64_t memory;
    } private;
    struct settings settings;

    struct source source;
    tomod_client *client;
    tomod_scan *scan;
    tomod_job *job;

    struct crew *crew;
    struct cutting {
        struct range frames, rows;
        int64_t piece_frames, piece_rows, pieces;
    } cuttings[STACK_COUNT];
    atomic_int_fast64_t next_piece, pieces_left;
};
extern const struct field private_fields[];

/* Opens the input, connects, and opens the scan and its job. `settings` are those that were typed.
 * Call upload_close even after a failure. */
bool upload_open(struct upload *upload, const char *path, json_t *settings, struct error *error);
/* Has the crew send what the job needs, and then end the scan. */
void upload_start(struct upload *upload, struct crew *crew);
void upload_close(struct upload *upload);

#endif
