#define LANES 8
#define BACKPROJECT backproject_plain
#include "gpu/host/backproject_body.h"

INLINE floats permute(floats values, ints indices) {
    floats picked;
    for (int lane = 0; lane < LANES; lane++)
        picked[lane] = values[indices[lane]];
    return picked;
}
