/* Keeps as much of a scan in the daemon as makes the next job quick: the rows of the last slice, and the
 * whole scan once that has been loaded. Either may be lost at any time, and is then read from the files
 * again. */
#pragma once

#include "client/recon/upload.h"

enum whole_state { WHOLE_ABSENT, WHOLE_LOADING, WHOLE_HELD, WHOLE_TOO_LARGE, WHOLE_FAILED };

/* Starts zeroed. The band of rows is the upload's own scan. */
struct holding {
    struct listener listener; /* first, so that it is this. It is the loading crew's */
    atomic_bool stops;
    bool has_band;

    enum whole_state state;
    struct sender sender; /* has the whole scan */
    struct crew crew;
    double not_before_s; /* so that a scan which was evicted does not at once evict others */
};

/* Opens a job, and has the crew send what it lacks. `values` must have a centre. If `is_band`, the job's rows
 * stay for the next one. Close the job once the crew is finished. NULL on failure. */
tomod_job *holding_open_job(struct holding *holding, struct upload *upload, json_t *values, bool is_band,
                            struct crew *crew, struct error *error);

/* Begins to load the whole scan in the background, if that takes at most this share of the daemon's room. */
void holding_load(struct holding *holding, struct upload *upload, double room_share);
/* Notices the end of that. Returns the share that is loaded. */
double holding_advance(struct holding *holding);

void holding_drop_band(struct holding *holding, struct upload *upload);
void holding_drop_whole(struct holding *holding);
