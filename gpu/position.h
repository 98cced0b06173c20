/* Where voxels fall on a view, in fixed point. Nearest and oversampled interpolation round each position,
 * and in float32 enough of them would round the wrong way to put a slice 1e-3 to 1e-2 off float64. */
#pragma once

#include "proto/plan/pixel.h"
#include "proto/plan/views.h"

#define POSITION_BITS 44 /* after the point */
#define ONE_BIN ((int64_t)1 << POSITION_BITS)

/* Voxel (row, col) falls on bin origin + col * step_x + row * step_y. */
struct fixed_view {
    int64_t origin, step_x, step_y;
};

/* For a rounded interpolation the origin includes half a step, so that to round is to drop bits. */
EVERYWHERE struct fixed_view fixed_view_of(const struct slice_grid *grid, const struct row_layout *row,
                                           const struct view *view, int interpolation) {
    /* A view along the grid can put every voxel on a tie. The nudge rounds them all up, whatever the last
     * bits of its sine and cosine. */
    const double nudge = 1e-11, one = (double)ONE_BIN;
    const double half_step = interpolation == INTERPOLATION_NEAREST       ? 0.5 + nudge
                             : interpolation == INTERPOLATION_OVERSAMPLED ? 0.125 + nudge
                                                                          : 0;
    const double origin = row->axis_bin + grid->x0 * view->cos + grid->y0 * view->sin + half_step;
    const struct fixed_view fixed = {llrint(origin * one), llrint(view->cos * one), llrint(-view->sin * one)};
    return fixed;
}
