/* What the Fourier method and the Fourier projector share on the host. */
#pragma once

#include <complex.h>

#include "gpu/fourier/fft.h"
#include "gpu/host/kernels.h"

host_window *host_fourier_window(void);

static inline struct points points_times(struct points point, double complex factor) {
    const float c = (float)creal(factor), s = (float)cimag(factor);
    return (struct points){point.re * c - point.im * s, point.re * s + point.im * c};
}
