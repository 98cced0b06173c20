/* From raw pixels to filtered views, on cuFFT. */
#pragma once

#include "gpu/cuda/common.cuh"

constexpr int64_t FFT_BATCH_BYTES = 32 * MIB; /* much of a batch stays in the L2 cache */

/* A slab's sinograms after the corrections. */
struct corrected_lines {
    const float *values; /* as in struct sinograms; null if the filter reads the raw pixels */

    corrections plan;
    int first_slice;
    bool parker;
    struct cone cone;
};

inline corrected_lines corrected_lines_of(const slab &slab, const char *d_values) {
    const recipe &recipe = slab.recipe;
    return {(const float *)d_values,

            recipe.corrections, (int)slab.slices.first,

            recipe.settings.weighting == WEIGHTING_PARKER, recipe.cone};
}

bool filter_open(cudaStream_t stream, struct error *error);
void filter_close();

/* Queues the work that fills slab.filtered and the tallies. */
bool filter_launch(const gpu_slab &slab, const corrected_lines &corrected, filtered_format format,
                   struct error *error);

/* Filters up to a batch of lines in place. */
bool convolve_launch(float2 *d_lines, int length, int count, const float *d_gains, struct error *error);
/* Queues FFTs in place. It transforms whole batches, and so whatever follows the last line in its batch. */
bool fft_launch(float2 *d_lines, int length, int64_t count, bool forward, struct error *error);
