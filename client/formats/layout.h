/* Where the parts of a scan are, as far as its files tell. */
#pragma once

#include "client/formats/reel.h"

/* Starts zeroed, but for the two objects, which are borrowed and filled. */
struct layout {
    /* For flats and darks, the second is a series taken after the projections. */
    struct place stacks[STACK_COUNT][2];
    struct place image_key, angles, flat_angles, shifts, row_shifts;
    struct place poses, own_shifts; /* as tomoctl stores them */
    struct place monitor, pixel_mask, translations[3];
    double saturation; /* 0 if it is not stated */
    int flip;          /* an enum flip */
    bool flip_is_ambiguous;

    /* Data Exchange may have placeholders for flats and darks, with a constant for each, or 0 for none. */
    bool is_exchange;
    double constants[STACK_COUNT];
    /* Where it lists no angles, it may give the first, and the step or the whole span. */
    double start_deg, step_deg, span_deg;

    json_t *settings, *metadata;
};

/* `place` is a file, a group in it, or the dataset of the frames. */
bool hdf5_find_layout(struct layout *layout, const struct place *place, struct error *error);
/* For NeXus files with no NXtomo entry: the one list of `frames` numbers whose name speaks of angles. */
bool hdf5_guess_angles(struct place *angles, const char *path, int64_t frames);
