/* What `tomoctl save` does with rings. The daemon hands none out, since they have no end to wait for.
 * With the setting `series`, each window becomes a volume of its own as soon as it has turned up. */
#pragma once

#include "client/tomoctl/save_output.h"
#include "proto/plan/series.h"

/* Starts zeroed, but for the first three. */
struct ring_saver {
    struct save_output *output;
    json_t *values; /* the settings that were typed */
    bool takes_ended;

    struct ring *rings;
    int64_t newest; /* the id of the last that it has seen */
    double look_at;
    bool has_looked;
    int64_t saved, failed; /* windows */
};

/* Writes at most one window. False if the daemon is out of reach. *is_busy says whether more are waiting. */
bool ring_saver_turn(struct ring_saver *saver, tomod_client *client, bool *is_busy, struct error *error);
/* For a daemon that has none of the old scans, and at the end. */
void ring_saver_forget(struct ring_saver *saver);
