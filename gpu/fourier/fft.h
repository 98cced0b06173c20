/* Four complex FFTs side by side, for the host's cores. Spectra stay out of order, which costs
 * nothing when they are only multiplied. */
#pragma once

#include <stdbool.h>

#define FFT_LANES 4

typedef float floats __attribute__((vector_size(4 * FFT_LANES), may_alias));
struct points {
    floats re, im;
};

struct twiddle {
    float cos, sin;
};

/* Starts zeroed. */
struct fft {
    int length;
    int odd, power;           /* its two factors */
    struct twiddle *twiddles; /* those of a transform of length n, a power of two, begin at n / 2 */
    struct twiddle *roots;    /* of the whole length */
    int *places;              /* where each frequency lies in a spectrum */
};

/* `length` is a power of two, times an odd number up to 15. False if memory ran out. */
bool fft_update(struct fft *fft, int length);
void fft_free(struct fft *fft);

/* In place. One after the other, they multiply by the length. */
void fft_forward(const struct fft *fft, struct points *points);
void fft_inverse(const struct fft *fft, struct points *points);

/* One pass of each: leaves what gives the even frequencies in the low half, and the odd in the high. */
static inline void fft_split(struct points *low, int half, const struct twiddle *twiddles) {
    struct points *high = low + half;
    for (int k = 0; k < half; k++) {
        const float c = twiddles[half + k].cos, s = twiddles[half + k].sin;
        const floats re = low[k].re - high[k].re, im = low[k].im - high[k].im;
        low[k] = (struct points){low[k].re + high[k].re, low[k].im + high[k].im};
        high[k] = (struct points){re * c - im * s, re * s + im * c};
    }
}

static inline void fft_join(struct points *low, int half, const struct twiddle *twiddles) {
    struct points *high = low + half;
    for (int k = 0; k < half; k++) {
        const float c = twiddles[half + k].cos, s = twiddles[half + k].sin;
        const floats re = high[k].re * c + high[k].im * s, im = high[k].im * c - high[k].re * s;
        high[k] = (struct points){low[k].re - re, low[k].im - im};
        low[k] = (struct points){low[k].re + re, low[k].im + im};
    }
}
