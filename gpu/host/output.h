/* The last stage, for devices whose results are in the host's memory. */
#pragma once

#include "gpu/slab.h"

/* Where a device's own volumes lie: in the outputs themselves, unless they must be converted. */
bool host_own_volumes(const struct slab *slab, struct range slices, float **volumes, struct error *error);
bool host_output(struct slab *slab, struct range slices, const float *results, struct error *error);
void host_output_free(void);
