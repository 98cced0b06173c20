/* A cone's central rows as a parallel beam would have seen them: each column is taken from the views in which
 * its ray has the wanted direction. Columns stay where they are, so opposed profiles mirror each other about
 * the axis. An error in the centre that it assumes only turns all profiles alike, to first order. */
#pragma once

#include "gpu/slab.h"

struct rebinning {
    const struct slab *slab;
    const struct folded_view *views; /* all of the slab's, with angles that rise from zero within a turn */
    double center;                   /* counted from the first column in use */
};

/* The angle of a column's ray from the central one. */
double rebin_fan_angle(const struct rebinning *rebinning, int column);
/* Adds `weight` times the sum of these rows' profiles at an angle, counted as the views' are. */
void rebin_add(const struct rebinning *rebinning, struct range rows, double angle, float weight, float *sum);
