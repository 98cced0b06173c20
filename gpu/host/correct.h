/* The corrections of gpu/steps/, on the host's cores. */
#pragma once

#include "gpu/slab.h"

/* Gives a slice's corrected lines, corrections.pitch apart, which last until the next call. Counts its
 * repaired pixels in the slab. */
bool host_correct(struct slab *slab, int64_t slice, const float **sinogram, struct error *error);
void host_correct_free(void);
