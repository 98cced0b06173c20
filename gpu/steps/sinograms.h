/* What the corrections make, and from what. All pointers are the device's. */
#pragma once

#include <string.h>

#include "gpu/slab.h"

struct sinograms {
    struct corrections plan;
    int first_slice, slices, view_count;
    struct raw_rows raw;
    const struct view *views;
    const struct view_shift *shifts;
    float *values;      /* attenuation, [slice][view][column]; lines are plan.pitch apart */
    unsigned *repaired; /* sinogram counted.first + s adds to repaired[s * repaired_stride] */
    int repaired_stride;
    struct range counted;
};

EVERYWHERE float *sinogram_line(const struct sinograms *sinograms, int slice, int view) {
    return sinograms->values + ((int64_t)slice * sinograms->view_count + view) * sinograms->plan.pitch;
}
