/* How a device would do a job: with which kernel, in what slabs, and how fast. */
#pragma once

#include "gpu/channel.h"
#include "gpu/worker/heat.h"

/* Whether a kernel takes the recipe on this device; if not, says why. */
bool kernel_serves(const struct kernel_info *kernel, const struct recipe *recipe, struct error *error);
/* Picks the kernel by the whole job, not by the slab, so that slices do not depend on how it is cut. */
bool offer_for(const struct heat *heat, const struct recipe *recipe, struct offer *offer,
               struct error *error);
double offer_seconds(const struct offer *offer, int64_t slices);
