/* A worker's calibration of a held scan in the pool. */
#pragma once

#include "gpu/slab.h"
#include "proto/calibrate/calibrate.h"

/* The slab need not be prepared. If frames are aligned, `shifts` takes them all, as a miniature has them. */
bool scan_calibrate(const struct slab *slab, struct calibration *calibration, double *shifts,
                    struct error *error);
