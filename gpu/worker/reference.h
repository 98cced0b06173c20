/* Filtered back-projection and forward projection in float64, written to be plainly right, not fast. It
 * convolves directly, and shares no arithmetic with the devices beyond the correction of a pixel, a line's
 * shift and the weights. It leaves out the corrections of gpu/steps/. */
#ifndef GPU_WORKER_REFERENCE_H
#define GPU_WORKER_REFERENCE_H

#include "gpu/slab.h"

/* The relative L2 error of `voxels`, a float32 slice of a prepared slab, over about `samples` voxels, or over
 * all if there are fewer. NaN if any voxel of the
 * slice is not finite, or memory ran out. */
double reference_error(const struct slab *slab, int64_t slice, const float *voxels, int64_t samples);

/* Likewise for a sinogram of a slab that has been projected, whose volume is float32. */
double reference_projection_error(const struct slab *slab, int64_t slice, const float *sinogram,
                                  int64_t samples);

#endif
