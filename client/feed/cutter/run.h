/* A run is a stretch of the stream with one shape, one label and one numbering. A frame's position in it is
 * its number less the run's origin. */
#pragma once

#include "client/feed/cutter/clue.h"

#define KEPT_RUNS 4

struct run {
    int64_t serial, series;
    struct frame_shape shape; /* no rows in a blank run, which takes no frame */
    uint64_t label;
    int64_t origin;
    bool is_guessed;         /* whether its scans may truly begin elsewhere */
    int64_t proven_at;       /* a position that proves the guess if it holds a projection; else 0 */
    int64_t highest;         /* position */
    int64_t next_scan;       /* the position after the furthest scan */
    int64_t reach, *records; /* what became of the last `reach` positions */
};

struct runs {
    struct run kept[KEPT_RUNS];
    int64_t newest;
};

enum fit { FITS, FAR_AHEAD, REPEATED, LATE, WRONG_SHAPE };

/* Starts with a blank run. */
bool runs_init(struct runs *runs, int64_t projections, struct error *error);
void runs_free(struct runs *runs);
/* NULL once it is forgotten. */
struct run *runs_find(struct runs *runs, int64_t serial);
/* A run of frames like this one, or a blank one after NULL. */
struct run *runs_begin(struct runs *runs, const struct clue *clue);

static inline struct run *runs_newest(struct runs *runs) {
    return runs_find(runs, runs->newest);
}

/* Counted flats may have another type than the projections, so `any_type` leaves that out. */
enum fit run_fit(const struct run *run, const struct clue *clue, bool any_type);

enum record { RECORD_FREE, RECORD_TAKEN, RECORD_CLOSED };
enum record run_get(const struct run *run, int64_t position);
void run_set(struct run *run, int64_t position, enum record record);
/* How many of these positions are taken. */
int64_t run_count_taken(const struct run *run, struct range positions);
