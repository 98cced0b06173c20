#include "gpu/fourier/fft.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>

#include "gpu/filter.h"

#define LARGEST_ODD 15

void fft_free(struct fft *fft) {
    free(fft->twiddles);
    free(fft->roots);
    free(fft->places);
    *fft = (struct fft){0};
}

static struct twiddle turned_back(double turns) {
    return (struct twiddle){(float)cos(2 * M_PI * turns), (float)-sin(2 * M_PI * turns)};
}

bool fft_update(struct fft *fft, int length) {
    if (fft->length == length)
        return true;
    fft_free(fft);
    const int power = length & -length, odd = length / power;
    fft->odd = odd;
    fft->power = power;
    fft->twiddles = calloc((size_t)power, sizeof *fft->twiddles);
    fft->roots = calloc((size_t)length, sizeof *fft->roots);
    fft->places = calloc((size_t)length, sizeof *fft->places);
    if (!fft->twiddles || !fft->roots || !fft->places)
        return false;
    fft->length = length;
    for (int half = 1; half < power; half *= 2)
        for (int k = 0; k < half; k++)
            fft->twiddles[half + k] = turned_back(0.5 * k / half);
    for (int k = 0; k < length; k++) {
        fft->roots[k] = turned_back((double)k / length);
        fft->places[k] = k % odd * power + reverse_bits(k / odd, power);
    }
    return true;
}

/* `sense` is 1 for the forward transform, and -1 for the inverse. */
static inline struct points turn(struct points point, struct twiddle by, float sense) {
    const float s = sense * by.sin;
    return (struct points){point.re * by.cos - point.im * s, point.re * s + point.im * by.cos};
}

/* The transform of an odd number of points. Opposite ones share their factors. */
static inline __attribute__((always_inline)) void mix_odd(const struct fft *fft, int odd,
                                                          struct points *points, float sense) {
    struct points sums[LARGEST_ODD / 2 + 1], differences[LARGEST_ODD / 2 + 1];
    const struct points first = points[0];
    for (int j = 1; 2 * j < odd; j++) {
        sums[j] = (struct points){points[j].re + points[odd - j].re, points[j].im + points[odd - j].im};
        differences[j] =
            (struct points){points[j].re - points[odd - j].re, points[j].im - points[odd - j].im};
        points[0] = (struct points){points[0].re + sums[j].re, points[0].im + sums[j].im};
    }
    for (int k = 1; 2 * k < odd; k++) {
        struct points even = first, other = {0};
        for (int j = 1; 2 * j < odd; j++) {
            const struct twiddle root = fft->roots[(ptrdiff_t)(j * k % odd) * fft->power];
            even = (struct points){even.re + root.cos * sums[j].re, even.im + root.cos * sums[j].im};
            other = (struct points){other.re - sense * root.sin * differences[j].im,
                                    other.im + sense * root.sin * differences[j].re};
        }
        points[k] = (struct points){even.re + other.re, even.im + other.im};
        points[odd - k] = (struct points){even.re - other.re, even.im - other.im};
    }
}

/* Between the whole, and `odd` transforms whose length is a power of two. */
static inline __attribute__((always_inline)) void pass_odd(const struct fft *fft, int odd,
                                                           struct points *points, float sense) {
    for (ptrdiff_t n = 0; n < fft->power; n++) {
        struct points some[LARGEST_ODD];
        for (ptrdiff_t j = 0; j < odd; j++)
            some[j] = sense > 0 ? points[n + j * fft->power]
                                : turn(points[n + j * fft->power], fft->roots[n * j], sense);
        mix_odd(fft, odd, some, sense);
        for (ptrdiff_t j = 0; j < odd; j++)
            points[n + j * fft->power] = sense > 0 ? turn(some[j], fft->roots[n * j], sense) : some[j];
    }
}

/* Five is the usual factor, and its loops unroll. */
static void pass_any_odd(const struct fft *fft, struct points *points, float sense) {
    if (fft->odd == 5)
        pass_odd(fft, 5, points, sense);
    else if (fft->odd > 1)
        pass_odd(fft, fft->odd, points, sense);
}

/* A part's passes are made together, while it is in the cache. */
static int part_of(const struct fft *fft) {
    return fft->power < 1024 ? fft->power : 1024;
}

void fft_forward(const struct fft *fft, struct points *points) {
    const int part = part_of(fft);
    pass_any_odd(fft, points, 1);
    for (int half = fft->power / 2; half >= part; half /= 2)
        for (int first = 0; first < fft->length; first += 2 * half)
            fft_split(points + first, half, fft->twiddles);
    for (int start = 0; start < fft->length; start += part)
        for (int half = part / 2; half >= 1; half /= 2)
            for (int first = start; first < start + part; first += 2 * half)
                fft_split(points + first, half, fft->twiddles);
}

void fft_inverse(const struct fft *fft, struct points *points) {
    const int part = part_of(fft);
    for (int start = 0; start < fft->length; start += part)
        for (int half = 1; half < part; half *= 2)
            for (int first = start; first < start + part; first += 2 * half)
                fft_join(points + first, half, fft->twiddles);
    for (int half = part; half < fft->power; half *= 2)
        for (int first = 0; first < fft->length; first += 2 * half)
            fft_join(points + first, half, fft->twiddles);
    pass_any_odd(fft, points, -1);
}
