#include <immintrin.h>

#define LANES 16
#define BACKPROJECT backproject_avx512
#include "gpu/host/backproject_body.h"

INLINE floats permute(floats values, ints indices) {
    return _mm512_permutexvar_ps((__m512i)indices, values);
}
