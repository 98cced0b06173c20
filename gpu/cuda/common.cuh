/* What the CUDA device's files share: the C interfaces, error checks, and a slab as the GPU holds it. */
#pragma once

#include <cmath>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

extern "C" {
#include "gpu/device.h"
#include "gpu/filter.h"
}

/* Running out of memory is the one failure after which the GPU can be trusted. */
static inline bool cuda_ok(cudaError_t result, const char *call, struct error *error) {
    if (result == cudaSuccess)
        return true;
    cudaGetLastError();
    return fail(error, result == cudaErrorMemoryAllocation ? STATUS_NO_MEMORY : STATUS_DEVICE, "%s, in %.*s",
                cudaGetErrorString(result), (int)strcspn(call, "("), call);
}

/* In a function that returns bool and has an `error`. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        if (!cuda_ok((call), #call, error))                                                                  \
            return false;                                                                                    \
    } while (0)

/* A kernel can reach into the host's memory only where that is pinned. The spool and a pool on a disk are
 * not.
 */
static inline bool is_pinned(const void *memory) {
    cudaPointerAttributes attributes;
    return cudaPointerGetAttributes(&attributes, memory) == cudaSuccess &&
           attributes.type == cudaMemoryTypeHost;
}

struct slice_tally {
    float largest; /* no attenuation in the slice's rows is larger in size */
    unsigned repaired;
};

/* Called by whole warps. */
static __device__ inline void note_largest(slice_tally &tally, float largest) {
    for (int distance = 16; distance > 0; distance /= 2)
        largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, distance));
    if (threadIdx.x % 32 == 0 && largest > tally.largest)
        atomicMax((int *)&tally.largest,
                  __float_as_int(largest)); /* positive floats order as their bits do */
}

/* The power of two that brings a slice's filtered values into float16's range. No filter has a gain above
 * one, so they stay under 2^15. */
static __device__ inline float half_scale(const slice_tally &tally) {
    return exp2f(14.0F - (float)max(ilogbf(fmaxf(tally.largest, 1e-30F)), -100));
}

/* Filtered views are laid out [group][view][bin][lane]: slice s is lane s % lanes of group s / lanes.
 * They are multiplied by half_scale. Every value is finite, so a weight of zero is safe on any of them. */
struct filtered_format {
    int lanes;
    bool half;
    /* If it is not zero, views are kept as spokes instead, as [group][part][view][sample][re or im][lane]. A
     * second part has what float16 leaves of the first, times REST_SCALE. */
    int spoke_parts;
};
constexpr float REST_SCALE = 2048;

/* All pointers are the GPU's. */
struct gpu_slab {
    slice_grid grid;
    row_layout row;
    int slices, view_count;
    const view *views;
    const view_shift *shifts;
    slice_tally *tallies;

    const char *raw; /* [row][frame][column], over the job's frames */
    int frames, pixel_type;
    float no_data;
    const float *dark, *gain, *filter_gains;

    char *filtered;
    int pitch_bins;
    int64_t group_bytes;

    int interpolation;
    float output_scale;
    float *voxels; /* [slice][row][col] */
};

/* All that does not depend on where the rest is kept. */
inline gpu_slab gpu_slab_of(const slab &slab, const char *d_raw, const float *d_calibration) {
    const recipe &recipe = slab.recipe;
    return {.grid = recipe.grid,
            .row = recipe.row,
            .slices = (int)range_count(slab.slices),
            .view_count = slab.views.count,
            .raw = d_raw,
            .frames = (int)range_count(recipe.settings.frames),
            .pixel_type = recipe.scan.pixel_type,
            .no_data = (float)recipe.scan.no_data,
            .dark = slab.gain ? d_calibration : nullptr,
            .gain = slab.gain ? d_calibration + (slab.gain - slab.dark) : nullptr,
            .interpolation = recipe.settings.interpolation};
}

static __device__ inline bool voxel_is_live(const slice_grid &grid, int col, int row) {
    return grid_block_is_live(&grid, col, row, 1, 1);
}

static __device__ inline float *voxel_at(const gpu_slab &slab, int slice, int col, int row) {
    return slab.voxels + ((int64_t)slice * slab.grid.height + row) * slab.grid.width + col;
}

/* What turns a slice's sums of filtered values into voxels. */
static __device__ inline float voxel_scale(const gpu_slab &slab, int slice) {
    return slab.output_scale / half_scale(slab.tallies[slice]);
}
