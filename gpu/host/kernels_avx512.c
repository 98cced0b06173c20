#include <immintrin.h>

#define LANES 16
#include "gpu/host/backproject_body.h"
#include "gpu/host/cone_body.h"
#include "gpu/host/gather_body.h"
#include "gpu/host/project_body.h"

INLINE floats permute(floats values, ints indices) {
    return _mm512_permutexvar_ps((__m512i)indices, values);
}

INLINE floats permute_pair(floats low, floats high, ints indices) {
    return _mm512_permutex2var_ps(low, (__m512i)indices, high);
}

INLINE floats gather_floats(const float *values, ints indices) {
    return _mm512_i32gather_ps((__m512i)indices, values, 4);
}

const struct host_kernels kernels_avx512 = {backproject, backproject_cone, project, transpose, gather};
