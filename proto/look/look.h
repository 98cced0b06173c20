/* The look at a scan: what its frames say of themselves, of the beam and of the geometry. It is pure
 * arithmetic on a glimpse, which clients and workers share. docs/checks.md describes it. */
#pragma once

#include "proto/look/glimpse.h"

/* Plain data. All zero means that nothing was found. */
struct look {
    struct bad_frames {
        int64_t count;
        bool is_cut; /* the list had no room for them all */
        bool is_left_out;
        char list[MAX_FRAME_LIST + 1];
    } bad[STACK_COUNT];
    bool swapped; /* flats and darks. `bad` then counts in what they truly are */
    bool is_put_right;
    bool no_signal;
    double impossible; /* a transmission */
    double air;        /* its attenuation */
    double flicker;    /* as a share of the beam */
    int overhang;
    bool axis_along_rows, turns_other_way, opposed_views_differ, sample_changed;
    bool chose_rings;
    int rings, rings_size, rings_large_size; /* what rings auto comes to */
};

static inline bool look_is_due(const struct recipe *recipe) {
    return recipe->settings.checks == CHECKS_ALL && !recipe->is_checked && !recipe->projected_views;
}

/* Uses up the glimpse. Fails only for want of memory. */
bool look_at(struct look *look, struct glimpse *glimpse, struct error *error);

/* After a look at a whole scan, changes the settings to mend what is certain, and notes that in the look.
 * `mends_flats` says whether the caller will leave out bad flats and darks, and put swapped ones right. */
void look_decide(struct look *look, struct settings *settings, bool mends_flats);
/* For a client, after that: the settings that pass the decisions on to a daemon, as a new object. */
json_t *look_pass_on(const struct look *look, const struct settings *settings);
/* The frames of a stack that are to be left out, as a list for frame_list.h. */
const char *look_left_out(const struct look *look, int stack);
/* A new object with their numbers, for each stack. */
json_t *look_describe_left_out(const struct look *look);

/* Adds its findings to a report's warnings, but for the overhang. */
void look_warn(const struct look *look, json_t *report);
/* Whether an overhang matters depends on the centre and the angles, so this needs a finished recipe. */
void look_warn_of_overhang(int overhang, const struct recipe *recipe, json_t *report);
