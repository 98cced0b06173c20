/* Sends a scan from its files, reading on several threads straight into the input ring.
 * The daemon keeps flats and darks whole and uses only their means, so it is sent just those. */
#pragma once

#include <stdatomic.h>
#include <tomod.h>

#include "client/formats/source.h"
#include "client/recon/crew.h"
#include "proto/settings.h"

struct sender {
    struct source *source;
    int64_t means[STACK_COUNT]; /* how many flats and darks the scan is to declare */
    int64_t flats_before;
    float zinger_ratio;
    tomod_scan *scan; /* the caller's to open and close */

    struct crew *crew;
    /* In the order of sending: darks, flats, the rows of the first window, and the later rows. */
    struct cutting {
        int stack;
        struct range frames, rows;
        int64_t piece_frames, piece_rows, pieces;
    } cuttings[4];
    atomic_int_fast64_t next_piece, pieces_left;
};

void sender_init(struct sender *sender, struct source *source, const struct settings *settings);
/* Has the crew send what the job needs, and then end the scan. */
void sender_start(struct sender *sender, const tomod_job *job, struct crew *crew);
/* Likewise for these parts of a held scan. */
void sender_start_held(struct sender *sender, struct range frames, struct range rows, struct crew *crew);
double sender_share_sent(const struct sender *sender);
/* Reads what it would send. The frames of flats and darks are their means. */
bool sender_read(const struct sender *sender, int stack, struct range frames, struct range rows, void *pixels,
                 struct error *error);
