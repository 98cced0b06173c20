/* A miniature is the small copy of a scan that a calibration works on: some or all of its frames, binned.
 * Whoever has the pixels fills it: a client from files or arrays, or a worker from the pool. */
#pragma once

#include "proto/plan/recipe.h"

/* When frames are aligned, at most this many are key views. */
#define MOST_KEYS 240

enum { COLUMNS, ROWS };

/* Frames of one size. Each has a border, of one pixel before it and two after it each way. */
struct pictures {
    int size[2];
    double scale[2], origin[2]; /* pixel i lies on the detector's column or row origin + i * scale */
    float *pixels;
};

static inline ptrdiff_t pictures_pitch(const struct pictures *pictures) {
    return pictures->size[COLUMNS] + 3;
}

static inline size_t pictures_area(const struct pictures *pictures) {
    return (size_t)pictures_pitch(pictures) * (size_t)(pictures->size[ROWS] + 3);
}

static inline float *pictures_line(const struct pictures *pictures, int slot, int row) {
    return pictures->pixels + (size_t)slot * pictures_area(pictures) + (row + 1) * pictures_pitch(pictures) +
           1;
}

struct small_view {
    int64_t frame;
    double angle_rad; /* in the frames' own sense, and rising from zero */
    double shift[2];  /* that the scan has already */
};

struct miniature {
    struct settings settings; /* with no open ranges */
    int64_t scan_frames;
    struct range rows; /* that it wants of each frame */
    float no_data;
    double rise;    /* a helix's, in pixels at the axis for each radian */
    bool is_closed; /* whether the views make a full turn, and it is no helix */
    /* The views are in the first slots, and the key views first among them, in the order of their angles. */
    int count, keys;
    struct small_view *views;
    int *slots;     /* for each of the scan's frames; -1 if it is not wanted */
    double *shifts; /* [axis][frame]: the scan's own, to which a calibration adds what it finds */
    struct pictures pictures;
    float *weights; /* [slot][row] */
};

/* The arrays have a number for each of the scan's frames, and the shifts may be NULL. An angle of NaN leaves
 * its frame out. Call miniature_free even after a failure. */
bool miniature_init(struct miniature *miniature, const struct recipe *recipe, const double *angles_rad,
                    const double *column_shifts, const double *row_shifts, struct error *error);
void miniature_free(struct miniature *miniature);

/* The slot for the darks, or for series 0 or 1 of the flats. It takes their mean, or each of them. */
static inline int miniature_slot_of(const struct miniature *miniature, int stack, int series) {
    return miniature->count + (stack == STACK_DARKS ? 0 : 1 + series);
}

/* Adds rows of a frame, with all the scan's columns. Several threads may fill different slots at once. */
void miniature_add(const struct miniature *miniature, int slot, struct range rows, const char *pixels,
                   int64_t row_bytes, int type);
