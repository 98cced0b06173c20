#include "gpu/fourier/gridding.h"

#include <string.h>

#define LEAST_SIDE 64
#define STEPS_PER_CELL 8 /* of the integral that is the window's transform */

_Static_assert(GRIDDING_WIDTH % 2 == 1, "no side of a tile's box is at zero");

/* On a grid that is small beside the rows, a few tiles would get all the samples. */
int gridding_side(const struct recipe *recipe) {
    static const int factors[] = {8, 9, 10, 12, 15};
    const int64_t least =
        max64(divide_up(5 * max64(recipe->grid.width, recipe->grid.height), 4), recipe->row.padded / 4);
    for (int power = LEAST_SIDE / 8;; power *= 2)
        for (size_t i = 0; i < COUNT_OF(factors); i++)
            if ((int64_t)power * factors[i] >= least)
                return power * factors[i];
}

double gridding_work(const struct recipe *recipe) {
    return (double)range_count(recipe->settings.frames) * recipe->row.padded + pow(gridding_side(recipe), 2);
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

/* A slice's rows run against y. */
static struct spoke spoke_of(const struct slab *slab, int index, int side) {
    const struct view *view = &slab->views.list[index];
    const double cells = (view->cos < 0 ? -1.0 : 1.0) * side / slab->recipe.row.padded;
    return (struct spoke){cells * view->cos, -cells * view->sin, index};
}

static int bucket_of(struct spoke spoke) {
    return gridding_bucket((float)spoke.x, (float)spoke.y);
}

struct gridding gridding_plan(const struct slab *slab, struct gridding_tables *tables,
                              const struct gridding_tables *on_device) {
    const struct recipe *recipe = &slab->recipe;
    const int side = gridding_side(recipe);
    /* A sort by counting: each bucket first finds its end, and is then filled from there. */
    memset(tables->buckets, 0, sizeof tables->buckets);
    for (int view = 0; view < slab->views.count; view++)
        tables->buckets[bucket_of(spoke_of(slab, view, side))]++;
    for (int bucket = 1; bucket <= GRIDDING_BUCKETS; bucket++)
        tables->buckets[bucket] += tables->buckets[bucket - 1];
    for (int view = slab->views.count - 1; view >= 0; view--) {
        const struct spoke spoke = spoke_of(slab, view, side);
        tables->spokes[--tables->buckets[bucket_of(spoke)]] = spoke;
    }
    fill_undo(tables->undo, (int)max64(recipe->grid.width, recipe->grid.height) / 2 + 1, side);
    return (struct gridding){side, recipe->row.padded / 2 + 1, on_device->spokes, on_device->buckets,
                             on_device->undo};
}
