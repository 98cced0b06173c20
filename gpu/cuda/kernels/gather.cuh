/* The Fourier method's gathering of spokes into grids. */
#pragma once

#include "gpu/cuda/common.cuh"
extern "C" {
#include "gpu/fourier/gridding.h"
}

constexpr int GATHER_SLICES = 32; /* at once */

struct gather_job {
    gridding plan;
    const char *samples; /* the first slice's group */
    int64_t group_bytes, part_bytes;
    int slices;
    float2 *grids; /* [slice][x][y], with x up to the end of the last tile */
};

/* The grids come out this many times too large. */
constexpr float GATHER_SCALE = 1024;

__host__ __device__ inline int grid_columns(int side) {
    return side / 2 + GRIDDING_TILE;
}

void gather_launch(const gather_job &job, int parts, cudaStream_t stream);
