/* What the methods that work on arrays share. */
#pragma once

#include "gpu/methods/method.h"

/* The volumes that an iterative method begins with. */
enum { ANSWER, GRADIENT, VOXEL_WEIGHTS, SUPPORT = VOXEL_WEIGHTS, OWN_VOLUME };

/* Leaves the measured lines in the first sinogram, and one in SUPPORT inside the domain's circle. */
bool arrays_measure(struct run *run, struct error *error);
/* Also leaves zero in ANSWER. GRADIENT has one for each voxel that may change, and VOXEL_WEIGHTS how many
 * views see it. */
bool arrays_begin_solving(struct run *run, struct error *error);
/* One inside the domain's circle, and zero outside. With `spare`, a volume to overwrite, it also takes the
 * slab's mask. */
bool arrays_support(const struct run *run, float *support, float *spare, struct error *error);
/* A mix with the same factors for every part. */
bool arrays_mix(const struct run *run, struct mix mix, float a_factor, float b_factor, struct error *error);
/* Of all the sinograms, with no gains yet. */
struct convolving arrays_convolving(const struct run *run, const float *in, float *out);
/* Sums the views without weights. */
bool arrays_backproject(const struct run *run, const float *sinograms, float *volumes, struct error *error);
/* The parts that the slab's own slices are in, without its halo. */
struct range arrays_own_parts(const struct run *run);
/* Over those. */
bool arrays_sum_squares(const struct run *run, const float *sinograms, double *total, struct error *error);
/* Cuts the job's voxels out of ANSWER, and delivers them. */
bool arrays_output(const struct run *run, struct error *error);
