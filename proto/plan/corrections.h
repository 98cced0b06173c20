/* The plan of a job's corrections: its settings, checked and turned into what the steps compute with.
 * docs/corrections.md describes them. */
#pragma once

#include "proto/message.h"
#include "proto/settings.h"

#define MAX_HARDENING_TERMS 8
/* Lines are padded to a multiple of this many floats. */
#define LINE_ALIGNMENT 16

/* In the order in which they are made. Each has a row in corrections.c. */
enum correction {
    CORRECTION_FLAT_DRIFT,
    CORRECTION_AIR,
    CORRECTION_ZINGERS,
    CORRECTION_CROP_AND_BIN,
    CORRECTION_UNSHARP,
    CORRECTION_PHASE,
    CORRECTION_HARDENING,
    CORRECTION_STRIPES_SORTING, /* a sinogram's stripes are a slice's ring artefacts */
    CORRECTION_STRIPES_WAVELET,
    CORRECTION_TURN, /* by a roll, or by shifts that include rows */
    CORRECTION_SHIFT,
    CORRECTION_COUNT
};
#define APPLIES(plan, correction) ((bool)((plan).applied >> (correction)&1))

/* A level frame's pixel lies s columns and t rows from (column, row). It is stored on the column that is
 * lean t - squeeze s further on, and there on the row that is stretch t - dip (that column's s) further. */
struct frame_turn {
    float column, row, lean, squeeze, stretch, dip;
    float largest_shift; /* in rows */
    float lost_rows;     /* at the top and the bottom, in some column or frame */
    int reach;           /* its part of the halo */
    bool zero_padding;
};

/* Lengths are in binned pixels. */
struct corrections {
    unsigned applied;    /* a bit for each; 0 if flats, darks and the logarithm are all there is to do */
    bool compares_views; /* so that they must be in order */
    int halo;            /* the sinograms on either side that one is made from */
    int bin, scan_rows;
    int columns, pitch; /* of a corrected line */
    float center_slope, center_row;
    float axis_shift;    /* recipe_finish may move every line by a fraction of a column */
    float zinger_ratio;  /* 0 for none */
    struct range air[2]; /* unbinned, from the first column in use; one may be empty */

    float unsharp_amount, unsharp_sigma;
    int unsharp_reach;

    int phase_reach;
    double phase_area; /* the filter is 1 / (1 - phase_area * Laplacian) */

    int hardening_terms;
    float hardening[MAX_HARDENING_TERMS];

    int stripes, stripes_size, stripes_large_size, stripes_levels;
    float stripes_snr, stripes_sigma;

    struct frame_turn turn;
};

/* The settings must have no open ranges. */
bool corrections_plan(struct corrections *plan, const struct settings *settings,
                      const struct scan_shape *scan, struct error *error);
/* Adds the turn, or plans it anew. `column` is NaN while the centre is not known. */
void corrections_turn(struct corrections *plan, double roll_rad, double aspect, double column, double row);
/* The detector rows that these sinograms are made from. */
struct range corrections_rows(const struct corrections *plan, struct range sinograms);
/* A run of this many sinograms that is made from as many rows as any. */
struct range corrections_widest_run(const struct corrections *plan, int64_t sinograms);
