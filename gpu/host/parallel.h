/* Back-projection of a parallel beam on the host's cores. */
#ifndef GPU_HOST_PARALLEL_H
#define GPU_HOST_PARALLEL_H

#include "gpu/slab.h"

/* Filtered back-projection of a whole slab. */
bool host_parallel(struct slab *slab, struct error *error);
/* As in struct algebra. */
bool host_backproject(const struct slab *slab, const float *sinograms, float *volumes, struct error *error);
void host_parallel_free(void);

#endif
