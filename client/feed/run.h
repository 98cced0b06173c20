/* A run is a stretch of the stream with one shape and one numbering. A frame's position in it is its number
 * less the run's origin. Nothing here locks, waits or reads a clock. */
#pragma once

#include "client/feed/frame.h"

#define KEPT_RUNS 4

struct run {
    int64_t serial, series;
    struct frame_shape shape; /* no rows in a blank run, which takes no frame */
    int64_t origin;
    bool has_origin;         /* until then, origin is the lowest number seen */
    int64_t highest;         /* position */
    int64_t after_flats;     /* the number that follows its last flat or dark; 0 if it had none */
    int64_t next_scan;       /* the position after the furthest scan */
    int64_t reach, *records; /* what became of the last `reach` positions */
};

struct runs {
    struct run kept[KEPT_RUNS];
    int64_t newest;
    int64_t oldest; /* that lanes may still be in */
};

enum verdict {
    FITS,
    FAR_AHEAD,
    /* From here on, signs of another run. */
    REPEATED,
    LATE,
    WRONG_SHAPE,
    FOREIGN
};

/* Starts with a blank run. */
bool runs_init(struct runs *runs, int64_t projections, struct error *error);
void runs_free(struct runs *runs);
/* NULL once it is forgotten. */
struct run *runs_find(struct runs *runs, int64_t serial);
/* A run of frames like this one, or a blank one after NULL. */
struct run *runs_begin(struct runs *runs, const struct frame *frame);
/* The run that another lane has begun after `run` for this series, or NULL. */
struct run *runs_following(struct runs *runs, const struct run *run, int64_t series);

/* Counted flats may have another type than the projections, so `any_type` leaves that out. */
enum verdict run_judge(const struct run *run, const struct frame *frame, bool any_type);

enum record { RECORD_FREE, RECORD_TAKEN, RECORD_CLOSED };
enum record run_get(const struct run *run, int64_t position);
void run_set(struct run *run, int64_t position, enum record record);
