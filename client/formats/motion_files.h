/* Poses and shifts, in a text file or a dataset. */
#pragma once

#include "client/formats/numbers.h"
#include "client/formats/reel.h"

#define POSES_HELP "In place of angles, twelve numbers for each projection: a text file or FILE::DATASET"
#define SHIFTS_HELP "Columns, or columns and rows, by which each projection has moved: likewise"

typedef bool text_reader(struct numbers *numbers, const char *path, struct error *error);
bool numbers_read_place(struct numbers *numbers, const struct place *place, text_reader *read_text,
                        struct findings *findings, struct error *error);

/* These leave `width` numbers for each frame: twelve; and one, or two for columns and rows. */
bool poses_read(struct numbers *poses, const struct place *place, struct findings *findings,
                struct error *error);
bool shifts_read(struct numbers *shifts, const struct place *place, struct findings *findings,
                 struct error *error);
/* Checks that there are finite numbers for that many. `things` is what the error calls them. */
bool numbers_suit_projections(const struct numbers *numbers, const struct place *place, const char *things,
                              int64_t projections, struct error *error);

/* These make new arrays, which the caller frees even after a failure. *rows stays NULL if there are none. */
bool poses_make_angles(const struct numbers *poses, const struct place *place, double **angles_rad,
                       struct error *error);
bool shifts_split(const struct numbers *shifts, double **columns, double **rows, struct error *error);

/* For scans that are yet to come. Starts zeroed, and what was not given stays NULL. */
struct stated_motion {
    double *angles_rad, *poses, *shifts_columns, *shifts_rows;
};
/* The texts are places, or empty. If *frames is negative, the first file sets it. Call stated_motion_free
 * even after a failure. */
bool stated_motion_read(struct stated_motion *motion, const char *poses, const char *shifts, int64_t *frames,
                        struct error *error);
void stated_motion_free(struct stated_motion *motion);
