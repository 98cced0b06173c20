/* A picture of one plane through a scan, as the daemon orders it and a device draws it. */
#pragma once

#include "proto/plan/needs.h"
#include "proto/plan/pixel.h"

enum { PLANE_XY, PLANE_XZ, PLANE_YZ, PLANE_PROJECTION };

/* Pixel (row, col) lies at corner + col * across + row * down: x and y in voxels from the axis, z in
 * slices from the recipe's first. For a projection, x and z are the detector's own column and row. */
struct plane {
    int width, height;
    float corner[3], across[3], down[3];
    float radius; /* pixels further from the axis are zero */
};

struct picture_order {
    /* Names a set of filtered frames, made with the order's recipe, which pictures can share. 0 frees them
     * all. */
    int64_t frames_id;
    int64_t room_bytes;   /* for all such sets together */
    int most_sets;        /* since each also has buffers that are not counted there */
    int64_t frame_states; /* the pool's offset of the scan's struct frame_state array */
    struct plane plane;
    bool is_projection, last_turn_only;
    double axis_bin; /* may differ from the recipe's, so that a new centre needs no filtering */
    double scale;    /* of the values, besides the recipe's */
};

struct picture_result {
    int64_t frames, first_frame, last_frame;
    bool behind; /* more frames wait to be filtered */
};

/* Filtered frames are kept [place][sinogram][bin] as bfloat16, the upper half of a float32: data of any
 * magnitude needs no scale, which could not be known before the last frame. */
static inline int64_t kept_bytes(const struct recipe *recipe) {
    return 2 * recipe->scan.frames * range_count(recipe_sinograms_for(recipe, recipe->slices)) *
           recipe->row.bins;
}
