#include "gpu/filter.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#include "proto/settings.h"

/* Further than any two measured rays are apart, and short of the pole at pi. */
#define WIDEST_TAP_RAD 2.6

double filter_arc_factor(int n, double arc_step_rad) {
    const double angle = fmin(n * arc_step_rad, WIDEST_TAP_RAD);
    return angle > 0 ? pow(angle / sin(angle), 2) : 1;
}

double filter_window(int filter, double frequency) {
    const double x = 2 * frequency; /* 1 at Nyquist's frequency */
    switch (filter) {
    case FILTER_SHEPP_LOGAN:
        return x > 0 ? sin(M_PI_2 * x) / (M_PI_2 * x) : 1;
    case FILTER_COSINE:
        return cos(M_PI_2 * x);
    case FILTER_HAMMING:
        return 0.54 + 0.46 * cos(M_PI * x);
    case FILTER_HANN:
        return 0.5 + 0.5 * cos(M_PI * x);
    case FILTER_PARZEN:
        return x <= 0.5 ? 1 - 6 * x * x * (1 - x) : 2 * pow(1 - x, 3);
    case FILTER_BUTTERWORTH:
        return 1 / (1 + pow(2 * x, 4));
    default:
        return 1;
    }
}

void transform_exactly(double complex *values, int length) {
    for (int half = length / 2; half >= 1; half /= 2)
        for (int k = 0; k < half; k++) {
            const double complex twiddle = cexp(-I * M_PI * k / half);
            for (int i = k; i < length; i += 2 * half) {
                const double complex a = values[i], b = values[i + half];
                values[i] = a + b;
                values[i + half] = (a - b) * twiddle;
            }
        }
}

int reverse_bits(int index, int length) {
    int reversed = 0;
    for (int bit = 1; bit < length; bit *= 2)
        reversed = 2 * reversed + ((index & bit) != 0);
    return reversed;
}

bool spectrum_update(struct spectrum *spectrum, int filter, int length, double arc_step_rad) {
    if (spectrum->gains && spectrum->filter == filter && spectrum->length == length &&
        spectrum->arc_step_rad == arc_step_rad)
        return true;
    double complex *taps = calloc((size_t)length, sizeof *taps);
    float *gains = taps ? realloc(spectrum->gains, (size_t)length * sizeof *gains) : NULL;
    if (!gains) {
        free(taps);
        return false;
    }
    /* The band-limited ramp in real space. */
    taps[0] = filter == FILTER_NONE ? 1 : 0.25;
    for (int n = 1; filter != FILTER_NONE && n < length / 2; n += 2)
        taps[n] = taps[length - n] = -filter_arc_factor(n, arc_step_rad) / (M_PI * M_PI * n * n);
    /* The ramp's gain near zero frequency is a small difference of large terms, and sets the grey level:
     * float32 would spoil it. */
    transform_exactly(taps, length);
    for (int k = 0; k < length; k++) {
        const double frequency = (double)(k <= length / 2 ? k : length - k) / length;
        gains[k] = (float)(creal(taps[reverse_bits(k, length)]) * filter_window(filter, frequency) / length);
    }
    free(taps);
    *spectrum = (struct spectrum){filter, length, arc_step_rad, gains};
    return true;
}
