/* Joseph's projector in space, as the host and the GPU both compile it. Projection and its transpose follow
 * the same rays, which is what makes them exact transposes. Places are a voxel's column, row and slice. */
#pragma once

#include "gpu/rays.h"

/* A ray leaves out the planes on which it has less than this of a box's outermost voxels. So rounding never
 * takes it a whole voxel beyond them. */
#define WALK_SLACK 1e-4F
/* No ray runs further from one plane to the next. */
#define LONGEST_STEP 1.74F

/* One view's rays. The one to (u, v) on a flat, level detector passes point[0] + u point[1] + v point[2], and
 * its direction is made likewise. The rest is the view's sight. */
struct fan {
    float point[3][3], way[3][3];
    float aside[4], up[4], depth[4];
};

struct box {
    int first[3], size[3];
};

/* On plane i of a box, from `first` to before `end`, a ray is at at + i * step along the other two axes. The
 * planes lie across `axis`, and the others are in rising order. */
struct walk {
    int axis, first, end;
    float at[2], step[2], length;
};

EVERYWHERE float least_of(float a, float b) {
    return a < b ? a : b;
}

EVERYWHERE float most_of(float a, float b) {
    return a > b ? a : b;
}

/* Picks what belongs to the planes' axis, and then to the other two. An index that is not constant would
 * cost a GPU its registers. */
#define WALK_ALONG(axis, each) ((axis) == 0 ? (each)[0] : (axis) == 1 ? (each)[1] : (each)[2])
#define WALK_ACROSS(axis, each, side)                                                                        \
    ((side) == 0 ? ((axis) == 0 ? (each)[1] : (each)[0]) : (axis) == 2 ? (each)[1] : (each)[2])

EVERYWHERE struct walk walk_of(const struct detector_map *map, const struct fan *fan, int column, int row,
                               const struct box *box) {
    const float s = (float)column - map->column, t = (float)row - map->row;
    float u = map->to_level[0][0] * s + map->to_level[0][1] * t,
          v = map->to_level[1][0] * s + map->to_level[1][1] * t;
    if (map->arc_columns > 0) {
        const float tangent = tanf(u / map->arc_columns);
        u = map->arc_columns * tangent;
        v *= sqrtf(1 + tangent * tangent);
    }
    float point[3], way[3];
    for (int i = 0; i < 3; i++) {
        point[i] = fan->point[0][i] + u * fan->point[1][i] + v * fan->point[2][i] - (float)box->first[i];
        way[i] = fan->way[0][i] + u * fan->way[1][i] + v * fan->way[2][i];
    }
    /* Rays at exactly 45 degrees are common, and their choice must not hang on rounding. */
    const float bias = 1.0001F, x = fabsf(way[0]), y = fabsf(way[1]);
    struct walk walk;
    walk.axis = fabsf(way[2]) > bias * most_of(x, y) ? 2 : x > bias * y ? 0 : 1;
    const float per_plane = 1 / WALK_ALONG(walk.axis, way);
    float low = 0, high = (float)(WALK_ALONG(walk.axis, box->size) - 1);
    for (int side = 0; side < 2; side++) {
        const float step = walk.step[side] = WALK_ACROSS(walk.axis, way, side) * per_plane;
        const float at = walk.at[side] =
            WALK_ACROSS(walk.axis, point, side) - WALK_ALONG(walk.axis, point) * step;
        const float planes = 1 / (fabsf(step) > 1e-12F ? step : 1e-12F);
        const float a = (WALK_SLACK - 1 - at) * planes,
                    b = ((float)WALK_ACROSS(walk.axis, box->size, side) - WALK_SLACK - at) * planes;
        low = most_of(low, least_of(a, b));
        high = least_of(high, most_of(a, b));
    }
    walk.length = sqrtf(1 + walk.step[0] * walk.step[0] + walk.step[1] * walk.step[1]);
    const bool meets =
        low <= high && walk.length + fabsf(walk.at[0]) + fabsf(walk.at[1]) < 1e9F; /* not NaN */
    walk.first = meets ? (int)low + ((float)(int)low < low) : 0;
    walk.end = meets ? (int)high + 1 : 0;
    return walk;
}

/* The pixels whose rays may meet a box. */
struct footprint {
    int column, row, columns, rows;
};

/* Where a box's corners fall on the level detector. False if one is beside the source, or behind it. */
EVERYWHERE bool level_bounds(const struct detector_map *map, const struct fan *fan, const struct box *box,
                             float low[2], float high[2]) {
    bool is_ahead = true;
    low[0] = low[1] = INFINITY, high[0] = high[1] = -INFINITY;
    for (int corner = 0; corner < 8; corner++) {
        float place[2] = {fan->aside[3], fan->up[3]}, depth = fan->depth[3];
        for (int i = 0; i < 3; i++) {
            const float at = (float)(box->first[i] + (corner >> i & 1 ? box->size[i] : -1));
            place[0] += at * fan->aside[i], place[1] += at * fan->up[i], depth += at * fan->depth[i];
        }
        is_ahead &= depth > 0;
        for (int i = 0; i < 2; i++)
            low[i] = least_of(low[i], place[i] / depth), high[i] = most_of(high[i], place[i] / depth);
    }
    if (map->arc_columns > 0) {
        const float left = atanf(low[0] / map->arc_columns), right = atanf(high[0] / map->arc_columns);
        const float least = cosf(most_of(-left, right)), most = cosf(most_of(0, most_of(left, -right)));
        low[0] = left * map->arc_columns, high[0] = right * map->arc_columns;
        low[1] *= low[1] < 0 ? most : least, high[1] *= high[1] > 0 ? most : least;
    }
    return is_ahead;
}

EVERYWHERE struct footprint footprint_of(const struct detector_map *map, const struct fan *fan,
                                         const struct box *box, int columns, int rows) {
    float low[2], high[2];
    const struct footprint all = {0, 0, columns, rows};
    if (!level_bounds(map, fan, box, low, high))
        return all;
    int first[2], count[2];
    for (int i = 0; i < 2; i++) {
        const float *to = map->to_stored[i], size = (float)(i ? rows : columns);
        const float middle =
            (i ? map->row : map->column) + (to[0] * (low[0] + high[0]) + to[1] * (low[1] + high[1])) / 2;
        const float half =
            (fabsf(to[0]) * (high[0] - low[0]) + fabsf(to[1]) * (high[1] - low[1])) / 2 + 0.01F;
        first[i] = (int)least_of(most_of(middle - half + 1, 0), size);
        count[i] = (int)least_of(most_of(middle + half + 1, (float)first[i]), size) - first[i];
    }
    const struct footprint footprint = {first[0], first[1], count[0], count[1]};
    return footprint;
}
