/* Filtered back-projection with a projector's transpose, as the mean over the views that see a voxel. That
 * suits every trajectory, well enough to start from. */
#pragma once

#include "gpu/methods/method.h"

/* From the first sinogram and SUPPORT to ANSWER. It sets views_seen, and overwrites GRADIENT and the second
 * sinogram. */
bool start_from_fbp(struct run *run, struct error *error);
