/* Mirrored frames are used as they are stored, and no pixel of them is moved.
 *
 * With mirrored rows, the slices are numbered from the other end as they leave the daemon. With mirrored
 * columns, a parallel view is the one from the other side. A cone's is the view of a mirrored sample that
 * turns the other way, so its slices are made upside down, and turned over. */
#pragma once

#include "proto/plan/geometry.h"

static inline bool flip_turns_slices_over(const struct recipe *recipe) {
    return recipe->settings.flip & FLIP_COLUMNS && !geometry_of(recipe)->slices_are_rows;
}

/* -1 if the frames are mirrored once, so that a roll or a helix seems to go the other way; else 1. */
static inline double flip_sign(const struct settings *settings) {
    return settings->flip == FLIP_COLUMNS || settings->flip == FLIP_ROWS ? -1 : 1;
}

/* 1 or -1: how the views turn as the stated angles grow. */
static inline double view_sense(const struct recipe *recipe) {
    return (recipe->settings.rotation == ROTATION_CCW) != flip_turns_slices_over(recipe) ? -1 : 1;
}

static inline double view_angle(const struct recipe *recipe, double stated_rad) {
    const double angle = view_sense(recipe) * stated_rad;
    return recipe->settings.flip & FLIP_COLUMNS ? angle + M_PI : angle;
}

/* From the recipe's numbers to the reader's, or back. */
static inline struct range flip_slices(const struct recipe *recipe, struct range slices) {
    const int64_t all = geometry_of(recipe)->slices_are_rows ? recipe->cone.rows : recipe->settings.slices;
    return recipe->reverses_slices ? (struct range){all - slices.end, all - slices.first} : slices;
}

static inline int64_t flip_slice(const struct recipe *recipe, int64_t slice) {
    return flip_slices(recipe, (struct range){slice, slice + 1}).first;
}
