/* The plan of a job's corrections: its settings, checked and turned into what the steps compute with.
 * docs/corrections.md describes them. */
#ifndef PROTO_PLAN_CORRECTIONS_H
#define PROTO_PLAN_CORRECTIONS_H

#include "proto/message.h"
#include "proto/settings.h"

#define MAX_HARDENING_TERMS 8
/* Lines are padded to a multiple of this many floats. */
#define LINE_ALIGNMENT 16

/* Lengths are in binned pixels. */
struct corrections {
    bool any; /* false if flats, darks and the logarithm are all there is to do */
    int bin, scan_rows;
    int columns, pitch; /* of a corrected line */
    float center_slope, center_row;
    float axis_shift; /* recipe_finish may move every line by a fraction of a column */
    bool flats_drift;
    float zinger_ratio; /* 0 for none */

    bool phase;
    double phase_area; /* the filter is 1 / (1 - phase_area * Laplacian) */
    int halo;          /* how far it reaches */

    int hardening_terms;
    float hardening[MAX_HARDENING_TERMS];

    int rings, rings_size, rings_large_size, rings_levels;
    float rings_snr, rings_sigma;
};

/* The settings must have no open ranges. */
bool corrections_plan(struct corrections *plan, const struct settings *settings,
                      const struct scan_shape *scan, struct error *error);
/* The detector rows that these sinograms are made from. */
struct range corrections_rows(const struct corrections *plan, struct range sinograms);
/* A run of this many sinograms that is made from as many rows as any. */
struct range corrections_widest_run(const struct corrections *plan, int64_t sinograms);

#endif
