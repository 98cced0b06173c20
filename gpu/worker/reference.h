/* Filtered back-projection and forward projection in float64, written to be plainly right, not fast. It
 * convolves directly, and shares no arithmetic with the devices beyond the correction of a pixel, a line's
 * shift and the weights. It leaves out the corrections of gpu/steps/. */
#pragma once

#include "gpu/slab.h"

/* The relative L2 error of one of a finished slab's float32 results, over at most `samples` of its values.
 * NaN if any value is not finite, or memory ran out. A volume that was projected must be float32. */
double reference_error(const struct slab *slab, int64_t slice, const float *result, int64_t samples);
