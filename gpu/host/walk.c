/* Joseph's projector in space, and its transpose. Both work on a copy of a box of voxels in a margin of
 * zeros, so a ray needs no care at its sides. */
#include "gpu/walk.h"

#include <omp.h>
#include <string.h>

#include "gpu/host/stages.h"

#define MARGIN 2
#define SIDE 40 /* of a box, which then stays in the second-level cache */
#define PITCH (SIDE + 2 * MARGIN)
#define BOX_FLOATS (PITCH * PITCH * PITCH)

static struct scratch copies;

void host_walk_free(void) {
    scratch_free(&copies);
}

static int64_t count_boxes(const struct rays *rays) {
    return divide_up(rays->grid.width, SIDE) * divide_up(rays->grid.height, SIDE) *
           divide_up(rays->slices, SIDE);
}

static struct box box_at(const struct rays *rays, int64_t index) {
    const int sizes[] = {rays->grid.width, rays->grid.height, rays->slices};
    struct box box;
    for (int i = 0; i < 3; index /= divide_up(sizes[i++], SIDE)) {
        box.first[i] = (int)(index % divide_up(sizes[i], SIDE)) * SIDE;
        box.size[i] = (int)min64(SIDE, sizes[i] - box.first[i]);
    }
    return box;
}

/* Of a box's row, in the volume and in the copy. */
static int64_t volume_row(const struct rays *rays, const struct box *box, int y, int z) {
    return ((int64_t)(box->first[2] + z) * rays->grid.height + box->first[1] + y) * rays->grid.width +
           box->first[0];
}

static int copy_row(int y, int z) {
    return ((z + MARGIN) * PITCH + y + MARGIN) * PITCH + MARGIN;
}

/* Returns the ray's sum, or with `spreads` adds `value` along it. */
EVERYWHERE float follow(const struct walk *walk, float *copy, bool spreads, float value) {
    const int steps[] = {1, PITCH, PITCH * PITCH};
    const int along = steps[walk->axis], near = WALK_ACROSS(walk->axis, steps, 0),
              far = WALK_ACROSS(walk->axis, steps, 1);
    const float first_u = walk->at[0] + MARGIN, first_v = walk->at[1] + MARGIN;
    float sum = 0;
    for (int i = walk->first; i < walk->end; i++) {
        const float u = first_u + (float)i * walk->step[0], v = first_v + (float)i * walk->step[1];
        const float part_u = u - (float)(int)u, part_v = v - (float)(int)v;
        float *low = copy + ((i + MARGIN) * along + (int)u * near + (int)v * far), *high = low + far;
        if (spreads) {
            const float upper = value * part_v, lower = value - upper;
            low[0] += lower - lower * part_u, low[near] += lower * part_u;
            high[0] += upper - upper * part_u, high[near] += upper * part_u;
        } else {
            const float lower = low[0] + part_u * (low[near] - low[0]),
                        upper = high[0] + part_u * (high[near] - high[0]);
            sum += lower + part_v * (upper - lower);
        }
    }
    return sum;
}

/* With `out` it adds the box's share to a view. Otherwise it spreads `in` over the box. */
EVERYWHERE void follow_view(const struct rays *rays, const struct box *box, int view, float *copy,
                            const float *in, float *out) {
    const struct footprint on = footprint_of(&rays->map, &rays->fans[view], box, rays->columns, rays->rows);
    for (int row = on.row; row < on.row + on.rows; row++)
        for (int column = on.column; column < on.column + on.columns; column++) {
            const struct walk walk = walk_of(&rays->map, &rays->fans[view], column, row, box);
            const int64_t at = view * rays->view_step + row * rays->row_step + column;
            if (out)
                out[at] += walk.length * follow(&walk, copy, false, 0);
            else if (in)
                follow(&walk, copy, true, walk.length * in[at]);
        }
    report_progress();
}

bool host_walk_project(const struct rays *rays, const float *volumes, float *projections,
                       struct error *error) {
    if (!scratch_reserve(&copies, INT64_C(4) * BOX_FLOATS, error))
        return false;
    float *copy = copies.memory;
#pragma omp parallel for collapse(2)
    for (int view = 0; view < rays->view_count; view++)
        for (int row = 0; row < rays->rows; row++)
            memset(projections + view * rays->view_step + row * rays->row_step, 0, 4 * (size_t)rays->columns);
    for (int64_t index = 0; index < count_boxes(rays); index++) {
        const struct box box = box_at(rays, index);
        memset(copy, 0, sizeof *copy * BOX_FLOATS);
        for (int z = 0; z < box.size[2]; z++)
            for (int y = 0; y < box.size[1]; y++)
                memcpy(copy + copy_row(y, z), volumes + volume_row(rays, &box, y, z),
                       4 * (size_t)box.size[0]);
#pragma omp parallel for schedule(dynamic)
        for (int view = 0; view < rays->view_count; view++)
            follow_view(rays, &box, view, copy, NULL, projections);
    }
    return true;
}

bool host_walk_transpose(const struct rays *rays, const float *projections, float *volumes,
                         struct error *error) {
    if (!scratch_reserve(&copies, INT64_C(4) * BOX_FLOATS * omp_get_max_threads(), error))
        return false;
#pragma omp parallel for schedule(dynamic)
    for (int64_t index = 0; index < count_boxes(rays); index++) {
        const struct box box = box_at(rays, index);
        float *copy = (float *)copies.memory + (int64_t)BOX_FLOATS * omp_get_thread_num();
        memset(copy, 0, sizeof *copy * BOX_FLOATS);
        for (int view = 0; view < rays->view_count; view++)
            follow_view(rays, &box, view, copy, projections, NULL);
        for (int z = 0; z < box.size[2]; z++)
            for (int y = 0; y < box.size[1]; y++)
                memcpy(volumes + volume_row(rays, &box, y, z), copy + copy_row(y, z),
                       4 * (size_t)box.size[0]);
    }
    return true;
}
