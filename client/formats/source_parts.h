/* How source_open puts a source together. */
#pragma once

#include "client/formats/layout.h"
#include "client/formats/numbers.h"
#include "client/formats/scanner.h"

struct opening {
    struct source *source;
    const struct source_options *options;
    struct place input;
    struct layout layout;
    struct scanner scanner; /* its path is empty for other scans */
    int64_t planned_frames; /* that the key listed, if the scan stopped before; else 0 */
    struct numbers keys;    /* if one stack holds every kind of frame: an enum image_key for each */
};

/* The first three are the numbers of the stacks. */
enum image_key { KEY_ALIGNMENT = -1, KEY_PROJECTION, KEY_FLAT, KEY_DARK, KEY_INVALID };

/* ---- source_stack.c */

/* Makes the source the owner of a reel, or passes NULL on. */
struct reel *source_keep(struct source *source, struct reel *reel);
/* Adds all of a reel's frames to a stack, or if there are keys those that they assign to it.
 * The projections come first, with their reel's order stated. */
bool source_add(struct source *source, int stack, struct reel *reel, const struct numbers *keys,
                struct error *error);

/* Like source_read, but in the stored type, and with the beam as it was. */
bool source_read_upright(struct source *source, int stack, struct range frames, struct range rows, void *out,
                         struct error *error);

/* ---- source_detector.c */

bool source_find_detector(struct opening *opening, struct error *error);

/* ---- source_movements.c */

bool source_find_movements(struct opening *opening, struct error *error);

/* ---- source_views.c */

/* From a text file or a dataset. */
bool source_read_numbers(struct source *source, const struct place *place, struct numbers *numbers,
                         struct error *error);
/* Leaves the numbers of each projection, of a list that may have them for the other frames too. */
bool source_keep_projections(const struct opening *opening, const struct place *place, const char *things,
                             struct numbers *numbers, struct error *error);
/* Finds each projection's angle or pose and its shift, and when the flats were taken. */
bool source_find_views(struct opening *opening, struct error *error);
