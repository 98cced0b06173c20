/* cuFFT's results as errors. */
#pragma once

#include <cufft.h>

#include "gpu/cuda/common.cuh"

inline bool cufft_ok(cufftResult result, struct error *error) {
    if (result == CUFFT_SUCCESS)
        return true;
    /* cuFFT also fails after an earlier kernel's fault, which is the better thing to report. */
    TRY(cudaDeviceSynchronize());
    return fail(error, result == CUFFT_ALLOC_FAILED ? STATUS_NO_MEMORY : STATUS_DEVICE, "cuFFT's error %d",
                result);
}
