/* What the back-projectors share whose slices are not rows. They repack a band's views in layers, laid out
 * [layer][line][bin], for as many layers as a texture holds. Each launch adds that many. */
#pragma once

#include "gpu/cuda/kernels/block.cuh"
#include "gpu/cuda/kernels/table.cuh"
extern "C" {
#include "proto/plan/feldkamp.h"
#include "proto/plan/sight.h"
}

constexpr int SIDE = 16, LAYER_THREADS = SIDE * SIDE;
/* In a taller texture, float32 would hold fewer bits of a line's fraction than the unit uses. */
constexpr int TEXTURE_LINES = 32768;

/* Whole lines need no fraction, so tall bands get up to the most that a texture can have. */
inline int layers_lines(int64_t rows) {
    return (int)clamp64(64 * rows, TEXTURE_LINES, 65000);
}

struct layers_job {
    slice_grid grid;
    struct lens lens;
    double first_z;
    int slices;
    double limits[MAX_SLAB_SLICES]; /* cone_slice_limit; -1 beyond the last slice */
    int rows, pitch_bins, layers;   /* in this texture */
    cudaTextureObject_t texture;
    const slice_tally *common; /* neighbouring rows are interpolated, so all get one scale */
    float scale;
    bool adds;
    float *voxels;
};

/* Queues the search for the common scale, for which the tallies have room after the band's. */
layers_job layers_begin(const gpu_slab &band, const backprojection &given);
int64_t layers_bytes(const recipe &recipe, int64_t sinograms, int pitch_bins);

/* For any sights. See poses.cu. */
bool poses_launch(const gpu_slab &band, const backprojection &given, struct error *error);
bool poses_launch_single(const gpu_slab &band, const backprojection &given, struct error *error);

/* A bit for each of the slices from `first` on whose mask holds the place. */
template <int DEPTH>
__device__ inline unsigned live_slices(const layers_job &job, int first, double x, double y) {
    unsigned live = 0;
    for (int k = 0; k < DEPTH; k++)
        live |= (x * x + y * y <= job.limits[first + k]) << k;
    return live;
}

__host__ __device__ inline bool is_banded(const lens &lens) {
    return lens.band_first > 0 || lens.band_end < INFINITY;
}

__device__ inline void store_sum(const layers_job &job, int slice, int col, int row, float sum) {
    float *voxel = job.voxels + ((int64_t)slice * job.grid.height + row) * job.grid.width + col;
    if (job.adds)
        atomicAdd(voxel, sum); /* no other thread has it, but this one need not wait for it */
    else
        *voxel = sum;
}
