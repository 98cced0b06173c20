#include <immintrin.h>

#define LANES 8
#define BACKPROJECT backproject_avx2
#include "gpu/host/backproject_body.h"

INLINE floats permute(floats values, ints indices) {
    return _mm256_permutevar8x32_ps(values, (__m256i)indices);
}
