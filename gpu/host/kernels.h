/* The host's inner loops, compiled once for each instruction set from the *_body.h files. */
#pragma once

#include "gpu/fourier/gridding.h"
#include "gpu/slab.h"
#include "proto/plan/feldkamp.h"
#include "proto/plan/helix.h"

#define HOST_GROUP 4  /* slices of a parallel beam that are made together */
#define HOST_BLOCK 64 /* the side of the block of voxels that one call makes */
/* Readable, finite values on either side of a row: vectors overhang it. */
#define HOST_MARGIN 48

struct host_projection {
    const struct recipe *recipe;
    const struct views *views;
    int slices;            /* 1, 2 or HOST_GROUP */
    const float *filtered; /* bin b of a view is filtered[(view * slices + slice) * pitch + b] */
    int64_t pitch;
    float scale;
    float *const *out;
};

#define CONE_SLICES 32 /* made together */
#define CONE_BLOCK 16

struct host_cone {
    const struct recipe *recipe;
    const struct sight *sights;
    int views;
    struct range slices;
    struct lens lens;
    struct cone cone; /* with the moment at hand */
    bool adds;
    int rows;              /* in the band */
    const float *filtered; /* [view][bin][row], and then the margin */
    float scale;
    float *const *out;
};

#define PROJECT_VIEWS 8     /* that one call makes */
#define PROJECT_COLUMNS 256 /* likewise */

struct host_slice {
    const struct rays *rays;
    /* The slice's rows, and its columns, with zeros in the margins. */
    const float *lines[2];
    int64_t pitches[2];
    float *sinogram;
};

/* A sample or a cell of the Fourier method, for two halves of a group of slices. */
struct host_waves {
    struct {
        float re[GRIDDING_LANES / 2], im[GRIDDING_LANES / 2];
    } halves[2];
};

#define WINDOW_STEPS 512 /* to a cell */
/* A tile's four weights for a sample at each step, from half a cell beyond the window's reach. */
typedef float host_window[(GRIDDING_WIDTH + GRIDDING_TILE) * WINDOW_STEPS + 1][GRIDDING_TILE];

struct host_spokes {
    struct gridding plan;
    host_window *window;
    const struct host_waves *samples; /* [view][sample] */
};

struct host_kernels {
    void (*backproject)(const struct host_projection *projection, int col, int row);
    void (*backproject_cone)(const struct host_cone *cone, int col, int row);
    void (*project)(const struct host_slice *slice, int view, int column);
    void (*transpose)(const struct rays *rays, const float *lines, float *slice, int col, int row);
    /* Makes a tile's cells, as [x][y]. */
    void (*gather)(const struct host_spokes *spokes, int x, int y, struct host_waves *cells);
};
extern const struct host_kernels kernels_avx512, kernels_avx2, kernels_plain;

/* By the index in device_kernels(). */
const struct host_kernels *host_kernels_of(int kernel);
