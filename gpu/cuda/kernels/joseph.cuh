/* Joseph's forward projection. */
#pragma once

#include "gpu/cuda/common.cuh"

extern "C" {
#include "gpu/joseph.h"
}

/* The scratch memory that slices of this size need. */
int64_t joseph_bytes(int64_t width, int64_t height);

struct joseph_job {
    const struct rays *rays;
    bool single;
    int slices;
    const slice_tally *d_tallies; /* of the volumes */
    const float *d_volumes;
    float *d_sinograms;
    char *d_scratch;
};

bool joseph_launch(const joseph_job &job, cudaStream_t stream, struct error *error);
