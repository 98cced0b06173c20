/* A slab: the slices that one device makes at a time, with the data that they are made from. */
#pragma once

#include "proto/plan/pixel.h"
#include "proto/plan/views.h"

/* A scan's projections, flats or darks, laid out [row][frame][column]. Flats and darks are float32.
 * Row r is kept in place r % window_rows. Each place has a bit for every frame that has arrived. */
struct stack_data {
    const char *pixels;
    const uint64_t *stored;
    int64_t frames, window_rows, line_bytes;
    int64_t frames_before, frames_after; /* that have no pixels, as in struct stack_shape */
};

static inline int64_t stack_row_bytes(const struct stack_data *stack) {
    return (stack->frames - stack->frames_before - stack->frames_after) * stack->line_bytes;
}

static inline const char *stack_line(const struct stack_data *stack, int64_t row, int64_t frame) {
    return stack->pixels + row % stack->window_rows * stack_row_bytes(stack) +
           (frame - stack->frames_before) * stack->line_bytes;
}

static inline const uint64_t *stack_row_bits(const struct stack_data *stack, int64_t row) {
    return stack->stored + row % stack->window_rows * divide_up(stack->frames, 64);
}

/* The pixels and the calibration of a slab's rows, in the host's memory or a device's. */
struct raw_rows {
    const char *pixels; /* at the job's first frame */
    int origin, places; /* row r is in place (r - origin) % places */
    int64_t row_bytes;
    const float *dark, *gain, *drift;
    int first_row; /* of those three */
    int type, pixel_bytes, scan_columns, first_column, columns;
    float no_data, first_time, frame_time;
};

/* `frame` is counted from the job's first. */
EVERYWHERE struct raw_line raw_line_at(const struct raw_rows *raw, int row, int frame) {
    const int64_t at = (int64_t)(row - raw->first_row) * raw->scan_columns + raw->first_column;
    const struct raw_line line = {raw->pixels + (row - raw->origin) % raw->places * raw->row_bytes +
                                      ((int64_t)frame * raw->scan_columns + raw->first_column) *
                                          raw->pixel_bytes,
                                  raw->dark ? raw->dark + at : NULL,
                                  raw->gain ? raw->gain + at : NULL,
                                  raw->type,
                                  raw->columns,
                                  raw->no_data,
                                  raw->drift ? raw->drift + at : NULL,
                                  raw->first_time + (float)frame * raw->frame_time};
    return line;
}

/* By how many detector pixels a frame's picture lies beyond where it belongs. */
struct view_shift {
    float columns, rows;
};

struct slab {
    struct recipe recipe; /* slab_prepare narrows a helix's frames to the slab's */
    int kernel;           /* an index into device_kernels() */
    struct range slices;
    struct stack_data stacks[STACK_COUNT];
    struct stack_data mask;   /* a uint8 volume over the job's slices; its pixels are NULL if there is none */
    const double *angles_rad; /* of all the scan's frames, or of a projection's */
    const double *shifts, *row_shifts, *poses; /* of those frames; NULL for none */
    void *out[MAX_SLAB_SLICES];
    int64_t
        band_limit; /* for tests: the most sinograms of a cone to take at once; 0 leaves it to the device */

    /* Made by slab_prepare. */
    struct range rows;
    struct views views;
    float *dark, *gain; /* [row][column] over `rows`, as in struct raw_line; NULL for attenuation */
    float *drift;       /* likewise; NULL unless flats are interpolated */
    struct view_shift *view_shifts;
    struct sight *sights; /* by view too, unless slices are rows */
    struct fan *fans;     /* room for rays_of */
    bool corrects;        /* whether the views need more than the flat, the dark and the logarithm */
    int64_t serial;       /* differs after every slab_prepare */

    /* Filled by the device. */
    int64_t repaired[MAX_SLAB_SLICES];
    double chain_s, kernel_s; /* the device's time without transfers, and the back-projector's part of it */

    float *calibration; /* holds dark, gain and drift */
    int64_t calibration_floats;
};

bool slab_init(struct slab *slab, struct error *error);
void slab_destroy(struct slab *slab);

/* Does what is the same for every device: finds and weighs the views that all of `rows` have, and
 * averages those rows' flats and darks. */
bool slab_prepare(struct slab *slab, struct range rows, struct error *error);

/* For forward projection: the slab's views become all its angles or poses. */
void slab_take_all_views(struct slab *slab, int count);

/* Of one of the scan's frames. The pool may change under a live view, so shifts are kept within bounds. */
double slab_angle(const struct slab *slab, int64_t frame);
struct view_shift slab_shift(const struct slab *slab, int64_t frame);
struct sight slab_sight(const struct slab *slab, int64_t frame, double angle_rad);

/* Only averages the flats and darks, for slab->rows. */
bool slab_calibrate(struct slab *slab, struct error *error);

/* The corrections and the filters work on slices. For a cone or a live view, this is a borrowed copy of the
 * slab whose slices are the first of these sinograms, as many as a slab can have. */
struct slab slab_part(const struct slab *slab, struct range sinograms);
/* Counts a sinogram's repaired pixels with one slice, however many of a cone's slices or slabs use them. */
void slab_count_repairs(struct slab *slab, int64_t sinogram, int64_t repaired);

/* How many floats dark, gain and drift take together, for each row. */
int64_t slab_row_calibration(const struct recipe *recipe);

/* Where the slab's pixels lie in the host's memory. */
struct raw_rows slab_raw_rows(const struct slab *slab);
/* The columns in use of `row`, unbinned, in one of the slab's views. */
struct raw_line slab_line(const struct slab *slab, int64_t row, int view);

/* Which of a mask's slices that is, if it has many. */
int64_t slab_mask_place(const struct slab *slab, int64_t slice);
/* NULL if there is none. */
const uint8_t *slab_mask(const struct slab *slab, int64_t slice);

/* Once its slices are in `out`. See flip.h. */
void slab_undo_flip(const struct slab *slab);

/* What a kernel's sums are multiplied by to give voxels. */
double slab_output_scale(const struct slab *slab);
