/* Heat-up: before a device takes work, each of its kernels is run until its time settles, and checked
 * against the reference. The times then choose a kernel for each job. */
#pragma once

#include "gpu/device.h"

/* Seconds per unit of work: a slab of n slices, a multiple of the kernel's step, takes fixed + n * per_slice.
 * That holds up to `slices`, beyond which more slices share no more work. */
struct kernel_time {
    int64_t slices;
    double fixed, per_slice;
};

static inline double full_slab_per_slice(const struct kernel_time *time) {
    return time->fixed / (double)time->slices + time->per_slice;
}

struct heat {
    struct kernel_time times[2][MAX_KERNELS]; /* of direct sums, and by spectra */
    int fastest;                              /* the kernel that is, on a full slab */
    double rate_gups;                         /* its rate there */
};

/* Of one slice: its updates, or for the Fourier method its samples and cells. */
double heat_work(const struct recipe *recipe);

bool heat_up(struct heat *heat, const struct device_info *info, struct error *error);
/* Readies plans and buffers for scans of this shape, so that the first job is as quick as the tenth. */
bool heat_shape(const struct heat *heat, int64_t columns, int64_t frames, struct error *error);
