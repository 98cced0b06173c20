/* Applies a filter to eight rows that lie side by side. A general FFT library, taking the rows one by one,
 * costs as much as the whole back-projection. */
#ifndef GPU_HOST_CONVOLVE_H
#define GPU_HOST_CONVOLVE_H

#include "gpu/filter.h"

#define CONVOLVE_ROWS 8

/* Starts zeroed. */
struct convolution {
    struct spectrum spectrum;
    float *gains;         /* in bit-reversed order */
    float (*twiddles)[2]; /* those of a transform of length n begin at n / 2 */
};

/* False if memory ran out. */
bool convolution_update(struct convolution *convolution, int filter, int length);
void convolution_free(struct convolution *convolution);

/* In place, on rows[position][row], aligned to 16 bytes. */
void convolve(const struct convolution *convolution, float (*rows)[CONVOLVE_ROWS]);

#endif
