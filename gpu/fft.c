#include "gpu/fft.h"

#include <math.h>
#include <stdlib.h>

void fft_free(struct fft *fft) {
    free(fft->twiddles);
    *fft = (struct fft){0};
}

bool fft_update(struct fft *fft, int length) {
    if (fft->length == length)
        return true;
    fft_free(fft);
    fft->twiddles = calloc((size_t)length, sizeof *fft->twiddles);
    if (!fft->twiddles)
        return false;
    fft->length = length;
    for (int half = 1; half < length; half *= 2)
        for (int k = 0; k < half; k++)
            fft->twiddles[half + k] =
                (struct twiddle){(float)cos(M_PI * k / half), (float)-sin(M_PI * k / half)};
    return true;
}

void fft_forward(const struct fft *fft, struct points *points) {
    for (int half = fft->length / 2; half >= 1; half /= 2)
        for (int first = 0; first < fft->length; first += 2 * half)
            fft_split(points + first, half, fft->twiddles);
}

void fft_inverse(const struct fft *fft, struct points *points) {
    for (int half = 1; half < fft->length; half *= 2)
        for (int first = 0; first < fft->length; first += 2 * half)
            fft_join(points + first, half, fft->twiddles);
}
