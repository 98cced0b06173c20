/* Back-projection on an OpenCL device, a slice at a time. */
#pragma once

#include "gpu/opencl/platform.h"

enum { KERNEL_LOCAL, KERNEL_IMAGE, KERNEL_COUNT };

/* Compiles the kernels. Borrows the device until backproject_close, which is due even after a failure. */
bool backproject_open(const struct opencl *device, struct error *error);
void backproject_close(void);

bool backproject_fits(const struct recipe *recipe, int kernel);

/* Uploads the slab's geometry. */
bool backproject_prepare(const struct slab *slab, struct error *error);
/* Uploads one slice's filtered views, [view][bin], and queues its sums without waiting for them. */
bool backproject_start(const struct slab *slab, const float *filtered, double scale, struct error *error);
/* Waits for that slice, and adds the device's time for it to slab->kernel_s. */
bool backproject_finish(struct slab *slab, float *voxels, struct error *error);
