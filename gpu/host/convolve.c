#include "gpu/host/convolve.h"

#include <math.h>
#include <stdlib.h>

/* The filter is real, so four of the rows can be the real parts, and four the imaginary. */
typedef float floats __attribute__((vector_size(2 * CONVOLVE_ROWS), may_alias));
struct points {
    floats re, im;
};

void convolution_free(struct convolution *convolution) {
    free(convolution->spectrum.gains);
    free(convolution->gains);
    free(convolution->twiddles);
    *convolution = (struct convolution){0};
}

bool convolution_update(struct convolution *convolution, int filter, int length) {
    if (convolution->spectrum.filter == filter && convolution->spectrum.length == length)
        return true;
    convolution_free(convolution);
    convolution->gains = calloc((size_t)length, sizeof *convolution->gains);
    convolution->twiddles = calloc((size_t)length, sizeof *convolution->twiddles);
    if (!convolution->gains || !convolution->twiddles ||
        !spectrum_update(&convolution->spectrum, filter, length))
        return false;
    for (int k = 0; k < length; k++)
        convolution->gains[reverse_bits(k, length)] = convolution->spectrum.gains[k];
    for (int half = 1; half < length; half *= 2)
        for (int k = 0; k < half; k++) {
            convolution->twiddles[half + k][0] = (float)cos(M_PI * k / half);
            convolution->twiddles[half + k][1] = (float)-sin(M_PI * k / half);
        }
    return true;
}

/* Splits into even and odd frequencies, filters each half likewise, and joins them again. Nothing is ever
 * reordered, and the halves soon fit the cache. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the length's logarithm
static void filter_part(struct points *low, int half, const float *gains, const float (*twiddles)[2]) {
    struct points *high = low + half;
    if (half == 1) {
        const float same = gains[0] + gains[1], other = gains[0] - gains[1];
        const struct points a = *low, b = *high;
        *low = (struct points){a.re * same + b.re * other, a.im * same + b.im * other};
        *high = (struct points){b.re * same + a.re * other, b.im * same + a.im * other};
        return;
    }
    for (int k = 0; k < half; k++) {
        const float c = twiddles[half + k][0], s = twiddles[half + k][1];
        const floats re = low[k].re - high[k].re, im = low[k].im - high[k].im;
        low[k] = (struct points){low[k].re + high[k].re, low[k].im + high[k].im};
        high[k] = (struct points){re * c - im * s, re * s + im * c};
    }
    filter_part(low, half / 2, gains, twiddles);
    filter_part(high, half / 2, gains + half, twiddles);
    for (int k = 0; k < half; k++) {
        const float c = twiddles[half + k][0], s = twiddles[half + k][1];
        const floats re = high[k].re * c + high[k].im * s, im = high[k].im * c - high[k].re * s;
        high[k] = (struct points){low[k].re - re, low[k].im - im};
        low[k] = (struct points){low[k].re + re, low[k].im + im};
    }
}

void convolve(const struct convolution *convolution, float (*rows)[CONVOLVE_ROWS]) {
    filter_part((struct points *)rows, convolution->spectrum.length / 2, convolution->gains,
                (const float(*)[2])convolution->twiddles);
}
