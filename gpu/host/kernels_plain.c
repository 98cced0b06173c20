#define LANES 8
#include "gpu/host/backproject_body.h"
#include "gpu/host/cone_body.h"
#include "gpu/host/gather_body.h"
#include "gpu/host/project_body.h"

INLINE floats permute(floats values, ints indices) {
    floats picked;
    for (int lane = 0; lane < LANES; lane++)
        picked[lane] = values[indices[lane]];
    return picked;
}

INLINE floats permute_pair(floats low, floats high, ints indices) {
    const union {
        floats vectors[2];
        float values[2 * LANES];
    } both = {{low, high}};
    floats picked;
    for (int lane = 0; lane < LANES; lane++)
        picked[lane] = both.values[indices[lane]];
    return picked;
}

INLINE floats gather_floats(const float *values, ints indices) {
    floats found;
    for (int lane = 0; lane < LANES; lane++)
        found[lane] = values[indices[lane]];
    return found;
}

const struct host_kernels kernels_plain = {backproject, backproject_cone, project, transpose, gather};
