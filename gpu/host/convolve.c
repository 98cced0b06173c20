#include "gpu/host/convolve.h"

#include <stdlib.h>

void convolution_free(struct convolution *convolution) {
    free(convolution->spectrum.gains);
    free(convolution->gains);
    fft_free(&convolution->fft);
    *convolution = (struct convolution){0};
}

bool convolution_take(struct convolution *convolution, const float *gains, int length) {
    free(convolution->gains);
    convolution->gains = calloc((size_t)length, sizeof *convolution->gains);
    if (!convolution->gains || !fft_update(&convolution->fft, length))
        return false;
    for (int k = 0; k < length; k++)
        convolution->gains[convolution->fft.places[k]] = gains[k];
    return true;
}

bool convolution_update(struct convolution *convolution, int filter, int length, double arc_step_rad) {
    struct spectrum *known = &convolution->spectrum;
    if (known->filter == filter && known->length == length && known->arc_step_rad == arc_step_rad)
        return true;
    if (spectrum_update(known, filter, length, arc_step_rad) &&
        convolution_take(convolution, known->gains, length))
        return true;
    convolution_free(convolution);
    return false;
}

/* Splits into even and odd frequencies, filters each half likewise, and joins them again. Nothing is ever
 * reordered, and the halves soon fit the cache. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the length's logarithm
static void filter_part(struct points *low, int half, const float *gains, const struct twiddle *twiddles) {
    struct points *high = low + half;
    if (half == 1) {
        const float same = gains[0] + gains[1], other = gains[0] - gains[1];
        const struct points a = *low, b = *high;
        *low = (struct points){a.re * same + b.re * other, a.im * same + b.im * other};
        *high = (struct points){b.re * same + a.re * other, b.im * same + a.im * other};
        return;
    }
    fft_split(low, half, twiddles);
    filter_part(low, half / 2, gains, twiddles);
    filter_part(high, half / 2, gains + half, twiddles);
    fft_join(low, half, twiddles);
}

/* The filter is real, so four of the rows can be the real parts, and four the imaginary. */
void convolve(const struct convolution *convolution, float (*rows)[CONVOLVE_ROWS]) {
    filter_part((struct points *)rows, convolution->fft.length / 2, convolution->gains,
                convolution->fft.twiddles);
}
