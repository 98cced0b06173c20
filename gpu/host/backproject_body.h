/* Parallel-beam back-projection of one block of voxels, for up to four slices.
 * Computes  out[row][col] = scale * sum over views of filtered(axis + x cos + y sin).
 * Method    a square tile of voxels sees fewer bins than a vector has lanes, so one load holds them all
 *           and a permutation does the gather. Between bins k and k + 1 the row is the straight line
 *           base[k] + position * slope[k], which needs the position but not its fraction.
 * Twin      reference_error(). */
#include <string.h>

#include "gpu/host/kernels.h"
#include "gpu/host/vector.h"
#include "gpu/position.h"

enum { TILE = LANES / 2 }; /* a vector covers two lines of a tile */
#define VECTORS (TILE / 2) /* in a tile */
#define TILES (HOST_BLOCK / TILE)
#define VIEW_GROUP 32 /* whose strips stay in the first-level cache */
#define STRIP_LINES 8 /* cache lines that hold all that a block sees of a view */

/* Positions are counted from a whole bin near the block, so float32 keeps their fractions. */
struct view_group {
    int count;
    const float *strip[VIEW_GROUP];
    float corner[VIEW_GROUP]; /* the lowest position of the block's first tile */
    float cos[VIEW_GROUP], sin[VIEW_GROUP];
    floats within[VIEW_GROUP][VECTORS]; /* each voxel's position above its tile's lowest */
    /* Only for rounded interpolations, in fixed point: the block's view, and each voxel's position relative
     * to its vector's first. */
    struct fixed_view exact[VIEW_GROUP];
    longs beside[VIEW_GROUP];
};

static void prepare_group(struct view_group *group, const struct host_projection *projection, int first,
                          int col, int row) {
    const struct recipe *recipe = projection->recipe;
    floats x, y;
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = (float)(lane % TILE);
        y[lane] = lane < TILE ? 0 : 1;
    }
    group->count = (int)min64(VIEW_GROUP, projection->views->count - first);
    for (int i = 0; i < group->count; i++) {
        const struct view *view = &projection->views->list[first + i];
        const double c = view->cos, s = -view->sin;
        const double origin =
            recipe->row.axis_bin + (recipe->grid.x0 + col) * c - (recipe->grid.y0 - row) * s;
        const double dip = (c < 0 ? c : 0) + (s < 0 ? s : 0);
        const int64_t bin = (int64_t)floor(origin + (HOST_BLOCK - 1) * dip) - 1;
        group->strip[i] =
            projection->filtered + (int64_t)(first + i) * projection->slices * projection->pitch + bin;
        group->corner[i] = (float)(origin + (TILE - 1) * dip - (double)bin);
        group->cos[i] = (float)c;
        group->sin[i] = (float)s;
        for (int v = 0; v < VECTORS; v++)
            group->within[i][v] = x * (float)c + (y + (float)(2 * v)) * (float)s - (float)((TILE - 1) * dip);
        if (recipe->settings.interpolation == INTERPOLATION_LINEAR)
            continue;
        struct fixed_view *exact = &group->exact[i];
        *exact = fixed_view_of(&recipe->grid, &recipe->row, view, recipe->settings.interpolation);
        exact->origin += col * exact->step_x + row * exact->step_y - bin * ONE_BIN;
        for (int lane = 0; lane < LANES; lane++)
            group->beside[i][lane] = lane % TILE * exact->step_x + lane / TILE * exact->step_y;
    }
}

/* The positions of the vector at (x, y) above `bin` of view i's strip, rounded to 1 / steps of a bin. */
INLINE floats rounded_positions(const struct view_group *group, int i, int bin, int x, int y,
                                const int steps) {
    const struct fixed_view *exact = &group->exact[i];
    const uint64_t first = exact->origin + x * exact->step_x + y * exact->step_y - bin * ONE_BIN;
    const ints rounded =
        __builtin_convertvector((group->beside[i] + first) >> (POSITION_BITS - __builtin_ctz(steps)), ints);
    return __builtin_convertvector(rounded, floats) / (float)steps;
}

/* `steps` is 0 for linear interpolation; otherwise positions are rounded to 1 / steps of a bin. */
INLINE void add_views(floats sums[][VECTORS], const struct view_group *group, int64_t pitch, int x, int y,
                      const int slices, const int steps) {
    int bins[VIEW_GROUP];
    float fractions[VIEW_GROUP];
    for (int i = 0; i < VIEW_GROUP; i++) {
        const float lowest = group->corner[i] + (float)x * group->cos[i] + (float)y * group->sin[i];
        bins[i] = (int)lowest;
        fractions[i] = lowest - (float)bins[i];
    }
    const floats lanes = lane_numbers();
    floats sum[HOST_GROUP][VECTORS];
    memcpy(sum, sums, (size_t)slices * sizeof sum[0]);
    for (int i = 0; i < group->count; i++) {
        floats position[VECTORS];
        ints index[VECTORS];
        for (int v = 0; v < VECTORS; v++) {
            position[v] = steps ? rounded_positions(group, i, bins[i], x, y + 2 * v, steps)
                                : group->within[i][v] + fractions[i];
            index[v] = __builtin_convertvector(position[v], ints);
        }
#pragma GCC unroll 4
        for (int slice = 0; slice < slices; slice++) {
            const float *at = group->strip[i] + slice * pitch + bins[i];
            const floats left = load(at), slope = load(at + 1) - left;
            const floats base = left - lanes * slope;
            for (int v = 0; v < VECTORS; v++)
                sum[slice][v] += permute(base, index[v]) + position[v] * permute(slope, index[v]);
        }
    }
    memcpy(sums, sum, (size_t)slices * sizeof sum[0]);
}

static void store_block(const struct host_projection *projection, floats sums[][HOST_GROUP][VECTORS], int col,
                        int row) {
    const struct slice_grid *grid = &projection->recipe->grid;
    const double limit = grid->mask_radius * grid->mask_radius;
    for (int y = 0; y < HOST_BLOCK && row + y < grid->height; y++)
        for (int x = 0; x < HOST_BLOCK && col + x < grid->width; x++) {
            const double across = grid->x0 + col + x, up = grid->y0 - row - y;
            const bool inside = across * across + up * up <= limit;
            for (int slice = 0; slice < projection->slices; slice++) {
                const float *tile = (const float *)sums[y / TILE * TILES + x / TILE][slice];
                projection->out[slice][(int64_t)(row + y) * grid->width + col + x] =
                    inside ? tile[y % TILE * TILE + x % TILE] * projection->scale : 0;
            }
        }
}

INLINE void make_block(const struct host_projection *projection, int col, int row, const int slices,
                       const int steps) {
    floats sums[TILES * TILES][HOST_GROUP][VECTORS] = {0};
    int live[TILES * TILES], live_count = 0;
    for (int tile = 0; tile < TILES * TILES; tile++)
        if (grid_block_is_live(&projection->recipe->grid, col + tile % TILES * TILE,
                               row + tile / TILES * TILE, TILE, TILE))
            live[live_count++] = tile;

    struct view_group groups[2] = {0};
    prepare_group(&groups[0], projection, 0, col, row);
    for (int first = 0, turn = 0; live_count > 0 && first < projection->views->count; first += VIEW_GROUP) {
        struct view_group *group = &groups[turn], *next = &groups[turn ^= 1];
        prepare_group(next, projection, first + VIEW_GROUP, col, row);
        for (int i = 0; i < live_count; i++) {
            /* Strips lie too far apart for the hardware to foresee. */
            for (int line = 0; i < next->count && line < slices * STRIP_LINES; line++)
                __builtin_prefetch(
                    next->strip[i] + line / STRIP_LINES * projection->pitch + line % STRIP_LINES * 16L, 0, 2);
            add_views(sums[live[i]], group, projection->pitch, live[i] % TILES * TILE, live[i] / TILES * TILE,
                      slices, steps);
        }
    }
    store_block(projection, sums, col, row);
}

INLINE void make_block_of(const struct host_projection *projection, int col, int row, const int steps) {
    if (projection->slices == HOST_GROUP)
        make_block(projection, col, row, HOST_GROUP, steps);
    else if (projection->slices == 2)
        make_block(projection, col, row, 2, steps);
    else
        make_block(projection, col, row, 1, steps);
}

static void backproject(const struct host_projection *projection, int col, int row) {
    const int interpolation = projection->recipe->settings.interpolation;
    if (interpolation == INTERPOLATION_LINEAR)
        make_block_of(projection, col, row, 0);
    else if (interpolation == INTERPOLATION_NEAREST)
        make_block_of(projection, col, row, 1);
    else
        make_block_of(projection, col, row, 4);
}
