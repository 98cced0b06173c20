/* What the methods that work on arrays share. */
#pragma once

#include "gpu/methods/method.h"

/* The volumes that an iterative method begins with. */
enum { ANSWER, GRADIENT, VOXEL_WEIGHTS, OWN_VOLUME };

/* Leaves the measured lines in the first sinogram, and zero in ANSWER. GRADIENT has one for each voxel that
 * may change, and VOXEL_WEIGHTS how many views see it. */
bool arrays_begin_solving(struct run *run, struct error *error);
/* A mix with the same factors for every slice. */
bool arrays_mix(const struct run *run, struct mix mix, float a_factor, float b_factor, struct error *error);
/* Sums the views without weights. */
bool arrays_backproject(const struct run *run, const float *sinograms, float *volumes, struct error *error);
bool arrays_sum_squares(const struct run *run, const float *sinograms, double *total, struct error *error);
/* Scales the results in place, and delivers them. */
bool arrays_output(const struct run *run, float *results, double factor, struct error *error);
