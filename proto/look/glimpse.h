/* A glimpse is the few lines of a scan that a look needs, each shrunk to a few bins. Whoever has the pixels
 * fills it: a client from files or arrays, or a worker from the pool. */
#pragma once

#include "proto/plan/recipe.h"

#define GLIMPSE_ROWS 3
#define GLIMPSE_BINS 128
#define PICTURE_FRAMES 3
#define PICTURE_ROWS 48

/* The first three are the stacks. The pictures are many rows of a few projections. The fine parts have every
 * column of some frames, and no frames unless rings is auto. */
enum { GLIMPSE_PICTURES = STACK_COUNT, GLIMPSE_FINE, GLIMPSE_FINE_FLATS, GLIMPSE_FINE_DARKS, GLIMPSE_PARTS };

/* first, first + step, and so on. */
struct stride {
    int64_t first, step, count;
};

static inline int64_t stride_at(struct stride stride, int64_t index) {
    return stride.first + index * stride.step;
}

struct glimpse_part {
    int stack;
    struct stride frames, rows;
    int bins;
    float *lines; /* [frame][row][bin]: means of good pixels, or NaN */
};

struct glimpse {
    struct settings settings; /* with no open ranges */
    float no_data;
    int64_t scan_frames;
    double sense; /* see view_sense */
    /* Whether it is a steady circle about an upright axis; whether, besides, a row sees one slice throughout;
     * and whether each turn shows the same. */
    bool is_upright, is_level, repeats;
    struct glimpse_part parts[GLIMPSE_PARTS];
    /* Of each of the projections. The filler sets them. NaN leaves a frame out of the look. */
    double *angles_rad;
    bool has_shifts;
    bool is_steadied; /* the filler will take the beam's changes out, so its levels are not judged */
};

/* The rows that it takes of every frame. */
struct stride glimpse_rows(struct range rows);
/* Its lines lie within `rows`. Call glimpse_free even after a failure. */
bool glimpse_init(struct glimpse *glimpse, const struct recipe *recipe, struct range rows,
                  struct error *error);
void glimpse_free(struct glimpse *glimpse);
/* `frame` and `row` count in the part's strides. The pixels are all the scan's columns. Several threads may
 * add different lines at once. */
void glimpse_add(const struct glimpse *glimpse, int part, int64_t frame, int64_t row, const void *pixels,
                 int type);

static inline float *glimpse_line(const struct glimpse *glimpse, int part, int64_t frame, int64_t row) {
    return glimpse->parts[part].lines +
           (frame * glimpse->parts[part].rows.count + row) * glimpse->parts[part].bins;
}
