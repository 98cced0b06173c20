/* The projectors in float64, one ray at a time. They share no arithmetic with the devices but the sights. */
#pragma once

#include "gpu/rays.h"

/* Through the volume whose voxels are noise_at() their index. The slab is a projector's, with no roll. */
double reference_ray_sum(const struct slab *slab, const struct rays *rays, int view, int row, int column);
