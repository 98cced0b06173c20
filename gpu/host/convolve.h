/* Applies a filter to eight rows that lie side by side. A general FFT library, taking the rows one by one,
 * costs as much as the whole back-projection. */
#pragma once

#include "gpu/filter.h"
#include "gpu/fourier/fft.h"

#define CONVOLVE_ROWS (2 * FFT_LANES)

/* Starts zeroed. */
struct convolution {
    struct spectrum spectrum;
    float *gains; /* in bit-reversed order */
    struct fft fft;
};

/* False if memory ran out. */
bool convolution_update(struct convolution *convolution, int filter, int length, double arc_step_rad);
/* Likewise with gains of the caller's. A convolution is kept for one of these two calls. */
bool convolution_take(struct convolution *convolution, const float *gains, int length);
void convolution_free(struct convolution *convolution);

/* In place, on rows[position][row], aligned to 16 bytes. */
void convolve(const struct convolution *convolution, float (*rows)[CONVOLVE_ROWS]);
