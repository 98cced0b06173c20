/* What the back-projectors share: texels, and how a square block of voxels sees a view. */
#pragma once

#include "gpu/cuda/common.cuh"

constexpr int BLOCK = 32;  /* voxels along a block's side */
constexpr int WINDOW = 48; /* bins that hold all that a block sees of a view */

/* One bin of one view, for a group of slices. */
template <class T, int LANES> struct alignas(sizeof(T) * LANES) texel { T lane[LANES]; };

/* Only voxels that are masked or outside the slice fall off the row, so any finite value does for them. */
template <class Texel>
__device__ inline const Texel &texel_at(const gpu_slab &slab, int group, int view, int bin) {
    const auto *texels = (const Texel *)(slab.filtered + group * slab.group_bytes);
    return texels[(int64_t)view * slab.pitch_bins + min(max(bin, 0), slab.row.bins - 1)];
}

/* Positions are counted from the window's first bin, so float32 keeps their fractions on any detector. */
struct alignas(16) block_view {
    float corner;         /* where the block's first voxel falls */
    float step_x, step_y; /* in bins per voxel */
    int first_bin;
};

__device__ inline block_view block_view_of(const gpu_slab &slab, int index, int col, int row) {
    const view &view = slab.views[index];
    const double step_x = view.cos, step_y = -view.sin;
    const double corner = slab.row.axis_bin + (slab.grid.x0 + col) * step_x - (slab.grid.y0 - row) * step_y;
    /* The margin keeps rounding from taking a position below zero. */
    const int first = __double2int_rd(corner + (BLOCK - 1) * (fmin(step_x, 0.0) + fmin(step_y, 0.0)) - 0.01);
    return {(float)(corner - first), (float)step_x, (float)step_y, first};
}

/* The whole part of a small positive number. Adding 2^23 is several times quicker than a conversion. */
struct whole_part {
    float shifted;

    __device__ explicit whole_part(float value) { shifted = __fadd_rd(value, 0x1p23F); }
    __device__ int as_int() const { return __float_as_int(shifted) - 0x4b000000; }
    __device__ float as_float() const { return shifted - 0x1p23F; }
};

/* How far a voxel falls above two adjacent bins, given the first. */
__device__ inline __half2 distance_pair(float distance) {
    return __floats2half2_rn(distance, distance - 1);
}

/* The weights of linear interpolation at those distances, as the tensor cores take them. */
__device__ inline uint32_t weights_at(__half2 distances) {
    const __half2 pair = __hsub2_sat(__float2half2_rn(1), __habs2(distances));
    return *(const uint32_t *)&pair;
}

/* sums[16 x 8] += weights[16 x 16] * bins[16 x 8] on the tensor cores, over a warp. Lane 4 g + t has rows g
 * and g + 8 of the weights and the sums, and column g of the bins. Each half of the 16 terms gives it 2 t and
 * 2 t + 1. */
__device__ inline void add_products(float (&sums)[2][2], const uint32_t (&weights)[2][2],
                                    const uint32_t *bins) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])
        : "r"(weights[0][0]), "r"(weights[0][1]), "r"(weights[1][0]), "r"(weights[1][1]), "r"(bins[0]),
          "r"(bins[1]));
#else
    for (int part = 0; part < 2; part++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
            " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])
            : "r"(weights[part][0]), "r"(weights[part][1]), "r"(bins[part]));
#endif
}

/* The place of the index-th of up to 16 x 16 voxels in Z order, which keeps any run of threads compact. */
__device__ inline int2 z_order(int index) {
    const auto even_bits = [](int i) { return (i & 1) | (i >> 1 & 2) | (i >> 2 & 4) | (i >> 3 & 8); };
    return {even_bits(index), even_bits(index >> 1)};
}

/* Stores a voxel's sums, one for each slice from first_slice on, as far as the slab has them. */
template <int SLICES>
__device__ inline void store_voxel(const gpu_slab &slab, int first_slice, int col, int row,
                                   const float (&sums)[SLICES], const float (&scales)[SLICES]) {
    if (col >= slab.grid.width || row >= slab.grid.height)
        return;
    const bool live = voxel_is_live(slab.grid, col, row);
    for (int i = 0; i < SLICES; i++)
        if (first_slice + i < slab.slices)
            *voxel_at(slab, first_slice + i, col, row) = live ? sums[i] * scales[i] : 0;
}

template <int SLICES>
__device__ inline void load_scales(const gpu_slab &slab, int first_slice, float (&scales)[SLICES]) {
    for (int i = 0; i < SLICES; i++)
        scales[i] = voxel_scale(slab, min(first_slice + i, slab.slices - 1));
}

inline dim3 blocks_over(const slice_grid &grid, int side, int layers) {
    return dim3(divide_up(grid.width, side), divide_up(grid.height, side), layers);
}
