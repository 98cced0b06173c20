#include "gpu/fourier/gridding.h"

#include <string.h>

#define LEAST_SIDE 64
#define ROW_SLACK 8      /* columns, for the ripples beside an edge */
#define STEPS_PER_CELL 8 /* of the integral that is the window's transform */

_Static_assert(GRIDDING_WIDTH % 2 == 1, "no side of a tile's box is at zero");

static int length_from(int64_t least) {
    static const int factors[] = {8, 9, 10, 12, 15};
    for (int power = LEAST_SIDE / 8;; power *= 2)
        for (size_t i = 0; i < COUNT_OF(factors); i++)
            if ((int64_t)power * factors[i] >= least)
                return power * factors[i];
}

/* On a grid that is small beside the rows, a few tiles would get all the samples. */
int gridding_side(const struct slice_grid *grid, int padded) {
    return length_from(max64(divide_up(5 * max64(grid->width, grid->height), 4), padded / 4));
}

struct row_layout gridding_row(const struct rays *rays) {
    const double furthest = fmax(rays->axis_column, rays->columns - 1 - rays->axis_column);
    const int padded =
        length_from(max64(rays->columns, (int64_t)(grid_reach(&rays->grid) + furthest) + ROW_SLACK));
    return (struct row_layout){
        .columns = rays->columns, .padded = padded, .bins = padded, .axis_bin = rays->axis_column};
}

double gridding_work(const struct slice_grid *grid, int padded, int64_t views) {
    return (double)views * padded + pow(gridding_side(grid, padded), 2);
}

static void fill_undo(float *undo, int count, int side) {
    enum { STEPS = GRIDDING_WIDTH * STEPS_PER_CELL / 2 };
    double window[STEPS];
    for (int step = 0; step < STEPS; step++)
        window[step] = gridding_window(((float)step + 0.5F) / STEPS_PER_CELL);
    for (int i = 0; i < count; i++) {
        /* Each cosine follows from the two before it. */
        const double angle = 2 * M_PI * i / side / STEPS_PER_CELL, twice = 2 * cos(angle);
        double sum = 0, now = cos(angle / 2), before = now;
        for (int step = 0; step < STEPS; step++) {
            sum += window[step] * now;
            const double next = twice * now - before;
            before = now;
            now = next;
        }
        undo[i] = (float)(STEPS_PER_CELL / (2 * sum));
    }
}

static int bucket_of(struct spoke spoke) {
    return gridding_bucket((float)spoke.x, (float)spoke.y);
}

struct gridding gridding_plan(const struct slice_grid *grid, int padded, const struct views *views,
                              struct gridding_tables *tables, const struct gridding_tables *on_device) {
    const int side = gridding_side(grid, padded);
    /* A sort by counting: each bucket first finds its end, and is then filled from there. */
    memset(tables->buckets, 0, sizeof tables->buckets);
    for (int view = 0; view < views->count; view++)
        tables->buckets[bucket_of(gridding_spoke(&views->list[view], view, side, padded))]++;
    for (int bucket = 1; bucket <= GRIDDING_BUCKETS; bucket++)
        tables->buckets[bucket] += tables->buckets[bucket - 1];
    for (int view = views->count - 1; view >= 0; view--) {
        const struct spoke spoke = gridding_spoke(&views->list[view], view, side, padded);
        tables->spokes[--tables->buckets[bucket_of(spoke)]] = spoke;
    }
    fill_undo(tables->undo, (int)max64(grid->width, grid->height) / 2 + 1, side);
    return (struct gridding){side, padded / 2 + 1, on_device->spokes, on_device->buckets, on_device->undo};
}
