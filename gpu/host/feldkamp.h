/* A cone beam's slabs on the host's cores. */
#ifndef GPU_HOST_FELDKAMP_H
#define GPU_HOST_FELDKAMP_H

#include "gpu/slab.h"

bool host_feldkamp(struct slab *slab, struct error *error);
void host_feldkamp_free(void);

#endif
