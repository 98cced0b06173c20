/* What a job needs of its scan's rows and of a daemon's pool. The daemon and its clients both ask here. */
#pragma once

#include "proto/plan/recipe.h"

/* How many rows are looked at when center_rows is auto. */
#define CENTER_ROWS 8

/* A scan's projections, flats or darks in the pool. */
struct stack_shape {
    int64_t frames, rows, columns;
    int64_t window_rows; /* how many rows are kept at once */
    int pixel_type;
    bool is_rolling; /* frame f is kept in place f % frames, until a newer one needs it */
    bool has_poses;
    /* At the start and the end, the frames that have no room for pixels. A helix is sent in such sections. */
    int64_t frames_before, frames_after;
};

struct row_tally {
    int32_t claimed, stored;
};

/* What a scan's place for one frame holds. Only the daemon writes it. */
struct frame_state {
    int64_t number; /* the frame's absolute one */
    int32_t claimed_rows, stored_rows;
};

/* The numbers that a stack keeps for each frame. The arrays lie one after another, in this order, and the
 * daemon's state stores each under its name. */
enum { FRAME_ANGLE, FRAME_SHIFT, FRAME_ROW_SHIFT, FRAME_POSE, FRAME_ARRAY_COUNT };
struct frame_array {
    const char *name;
    int64_t width; /* doubles for each frame */
    double blank;
};
extern const struct frame_array frame_arrays[FRAME_ARRAY_COUNT];
/* The last is left out where there are no poses. */
static inline int frame_array_count(const struct stack_shape *shape) {
    return shape->has_poses ? FRAME_ARRAY_COUNT : FRAME_POSE;
}
/* The bytes before that array; with their count, those of them all. */
int64_t frame_array_offset(int64_t frames, int array);

/* The offsets of what follows a stack's pixels. */
struct stack_parts {
    int64_t claimed, stored, tallies, angles, states, end;
};
struct stack_parts stack_parts_of(const struct stack_shape *shape);
int64_t stack_bytes(const struct stack_shape *shape);
/* The most rows of a window that fits, up to the shape's own, and no fewer than `least`. */
int64_t stack_fit_window(struct stack_shape shape, int64_t least, int64_t room_bytes);

/* The most rows that one slice is made from. */
int64_t needs_rows_per_slice(const struct recipe *recipe);
/* The fewest sinograms that a device must hold at once to make this many slices. */
int64_t needs_least_band(const struct recipe *recipe, int64_t slices);
/* The rows in which the centre is looked for: those stated, or some within a first window of this size. */
struct range needs_center_rows(const struct recipe *recipe, int64_t window_rows);

/* What a client is about to stream. */
struct cargo {
    struct scan_shape scan, mask;              /* the mask has no rows if there is none */
    int64_t projected_views, detector_columns; /* if the scan is a volume */
    bool by_passes; /* whether each band of rows costs a pass over all its frames, as when compressed */
    bool keeps_own_frames; /* whether the scan will have room only for the job's frames, as a helix always has
                            */
    int64_t window_rows;   /* if the user states it */
    int64_t room_bytes;    /* what the daemon has for scans */
    int64_t machine_bytes;
};

/* What it takes of the pool if it is held instead. */
int64_t needs_held_bytes(const struct cargo *cargo);

struct needs {
    struct recipe recipe;
    struct range rows;   /* that the job reads */
    int64_t window_rows; /* to ask for; 0 leaves it to the daemon */
    /* Whether a job of its own should find the centre first, since no first window would hold its rows. */
    bool center_first;
    /* A long helix is made in sections of this many slices, each from a scan that keeps only its recipe's
     * frames. It is 0 for other trajectories. */
    int64_t section_slices;
    int64_t pool_bytes, slice_bytes; /* for a private daemon: in all, and its part for slices */
};

/* `values` are settings, in a JSON object. */
bool plan_needs(struct needs *needs, json_t *values, const struct cargo *cargo, struct error *error);

/* These change `values` to those of another job on the same scan. */

/* One that finds the same centre, and makes next to nothing. */
bool plan_center_job(json_t *values, const struct scan_shape *scan, struct error *error);
/* One that makes only some of the recipe's slices. */
void plan_some_slices(json_t *values, const struct recipe *recipe, struct range slices);
void plan_set_range(json_t *values, const char *name, struct range range);
