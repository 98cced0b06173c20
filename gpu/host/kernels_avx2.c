#include <immintrin.h>

#define LANES 8
#include "gpu/host/backproject_body.h"
#include "gpu/host/cone_body.h"
#include "gpu/host/gather_body.h"
#include "gpu/host/project_body.h"

INLINE floats permute(floats values, ints indices) {
    return _mm256_permutevar8x32_ps(values, (__m256i)indices);
}

/* The blend looks at each lane's top bit. */
INLINE floats permute_pair(floats low, floats high, ints indices) {
    return _mm256_blendv_ps(permute(low, indices), permute(high, indices),
                            (floats)_mm256_slli_epi32((__m256i)indices, 28));
}

INLINE floats gather_floats(const float *values, ints indices) {
    return _mm256_i32gather_ps(values, (__m256i)indices, 4);
}

const struct host_kernels kernels_avx2 = {backproject, backproject_cone, project, transpose, gather};
