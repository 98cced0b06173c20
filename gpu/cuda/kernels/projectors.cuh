/* The projectors of gpu/rays.h, each with its transpose. */
#pragma once

#include "gpu/cuda/common.cuh"

/* All pointers but the first are the GPU's. */
struct rays_job {
    const struct rays *rays;
    const float *in;
    float *out;
    slice_tally *tallies; /* of the input, if the projector asks for them */
    char *scratch;
    cudaStream_t stream;
};

struct cuda_projector {
    int64_t (*scratch_bytes)(const rays &rays);
    struct {
        bool needs_tallies;
        bool (*launch)(const rays_job &job, struct error *error);
    } forward, transposed;
};

extern const cuda_projector joseph_projector, spectra_projector, walk_projector;
