/* The host's back-projector, compiled once for each instruction set from backproject_body.h. */
#ifndef GPU_HOST_BACKPROJECT_H
#define GPU_HOST_BACKPROJECT_H

#include "gpu/slab.h"

#define HOST_GROUP 4  /* slices made together */
#define HOST_BLOCK 64 /* the side of the block of voxels that one call makes */
/* Readable, finite bins on either side of a filtered row: tiles overhang the slice and its mask. */
#define HOST_MARGIN 32

struct host_projection {
    const struct recipe *recipe;
    const struct views *views;
    int slices;            /* 1, 2 or HOST_GROUP */
    const float *filtered; /* bin b of a view is filtered[(view * slices + slice) * pitch + b] */
    int64_t pitch;
    float scale;
    float *out[HOST_GROUP];
};

typedef void backproject_block(const struct host_projection *projection, int col, int row);
backproject_block backproject_avx512, backproject_avx2, backproject_plain;

#endif
