/* A scan in files, whatever their format. */
#pragma once

#include "client/formats/reel.h"

/* What the user says of the input. The texts are places, as place_parse reads them. */
struct source_options {
    char angles[PATH_MAX], poses[PATH_MAX];
    bool angles_inclusive;
    char flats[PATH_MAX], darks[PATH_MAX], image_key[PATH_MAX], shifts[PATH_MAX];
    int input_order; /* 0 for auto, or else one more than the order */

    int sort_by;
    bool transpose;
    double no_data;

    bool is_joined; /* no flag: the caller stitches connected scans, so a part needs no warning */
};
extern const struct field source_fields[];

/* Frames that follow each other in one reel. */
struct reel_run {
    const struct reel *reel;
    struct range frames;
};

struct source_stack {
    int64_t frames; /* 0 if there are none */
    int pixel_type, order;
    /* Whether reading a row of a frame costs as much as reading its neighbours too, as when it is compressed.
     */
    bool whole_frames;
    int64_t block_frames; /* how many frames are compressed together */
    int64_t block_rows;   /* and how many rows */

    struct reel_run *runs;
    int64_t run_count;
};

enum { WAY_COLUMNS, WAY_ROWS };
enum { MOVEMENT_SHIFT, MOVEMENT_STAGE, MOVEMENT_PITCH };
#define MOST_MOVEMENTS 5

/* The files say how far the sample has moved, but writers differ on which way that is. */
struct movement {
    char name[256], units[32];
    int kind;
    unsigned ways;     /* a bit for each that it may be */
    bool is_rightward; /* unless the pictures say otherwise */
    double *values;    /* for each projection; NULL if they do not fit the scan */
    double travel;     /* from the least to the greatest */
    double unit_m;     /* NaN if it is not known. A shift's values are pixels */
};

struct source {
    int64_t rows, columns;
    struct source_stack stacks[STACK_COUNT];
    double *angles_rad;                   /* one for each projection */
    double *shifts_columns, *shifts_rows; /* likewise, or NULL; the second only with the first */
    double *poses;                        /* POSE_NUMBERS for each, or NULL. The angles are then theirs */
    unsigned stated_ways;                 /* a bit for each in which those shifts are all there is */
    struct movement movements[MOST_MOVEMENTS]; /* not yet among the shifts: see client/recon/movements.h */
    int movement_count;
    double unsigned_roll_deg;      /* if the files state a roll but not its direction; else 0 */
    double no_data;                /* the value of pixels that measured nothing, or NaN */
    bool flip_is_assumed;          /* the file can be read in two ways */
    bool is_transposed;            /* reading does, and `rows` and `columns` count after it */
    double *monitor;               /* for each frame of the projections' reel, or NULL */
    const struct reel *pixel_mask; /* or NULL. Where it is not zero, the mean flat has no value */
    struct beam *beam;             /* see source_beam.h; or NULL */
    json_t *settings;              /* what the files say, such as pixel_size; flags override it */
    json_t *metadata;              /* what else they say, such as the sample's name */
    json_t *needs; /* by setting: why the user must give it, since the files' own value is of no use */
    struct findings findings;
    struct reel *reels;
};

/* Call source_close even after a failure. */
bool source_open(struct source *source, const char *path, const struct source_options *options,
                 struct error *error);
void source_close(struct source *source);

static inline struct motion source_motion(const struct source *source) {
    return (struct motion){source->angles_rad, source->shifts_rows, source->poses};
}

/* Fills `out` with touching lines, in the stack's order. Several threads may call it at once. */
bool source_read(struct source *source, int stack, struct range frames, struct range rows, void *out,
                 struct error *error);
/* Fills `out`, [row][column], with the frames' mean, by the rule of flats.h. */
bool source_read_mean(struct source *source, int stack, struct range frames, struct range rows,
                      float zinger_ratio, float *out, struct error *error);

/* Takes the frames of a list, as in frame_list.h, out of a stack. Later ones move up. */
bool source_leave_out(struct source *source, int stack, const char *list, struct error *error);

/* Fails if the files need a setting that `given` lacks. */
bool source_check_needs(const struct source *source, const json_t *given, struct error *error);
/* Fails if `output` is one of the files that the source reads, or a folder that holds one. */
bool source_check_output(const struct source *source, const char *output, struct error *error);
