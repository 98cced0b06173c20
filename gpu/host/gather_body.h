/* The Fourier method's gathering, for one tile of a group of slices.
 * Computes  cell(x, y) = sum over samples of window(x - its x) * window(y - its y) * sample.
 * Method    the samples that reach the tile are listed with their weights, a batch at a time. Slices lie
 * across the vectors, so they share all that work. Twin      reference_error(). */
#include <string.h>

#include "gpu/host/kernels.h"
#include "gpu/host/vector.h"

#define GATHER_BATCH 128
#define TILE_CELLS (GRIDDING_TILE * GRIDDING_TILE)

typedef float tile_weights __attribute__((vector_size(4 * GRIDDING_TILE), aligned(4)));

struct gathered {
    const struct host_waves *sample;
    float across[GRIDDING_TILE], down[GRIDDING_TILE];
};

INLINE void weigh_tile(const struct host_spokes *spokes, float cells, float *weights) {
    /* Rounding may put a sample just outside the window, where the table is zero. */
    const float steps = (cells + GRIDDING_WIDTH * 0.5F + 0.5F) * WINDOW_STEPS;
    const int step = (int)steps;
    const tile_weights *at = (const tile_weights *)(*spokes->window)[step];
    *(tile_weights *)weights = at[0] + (steps - (float)step) * (at[1] - at[0]);
}

static void add_gathered(const struct gathered *list, int count, float sign, struct host_waves *cells) {
    floats signs;
    for (int lane = 0; lane < LANES; lane++)
        signs[lane] = lane / (GRIDDING_LANES / 2) % 2 ? sign : 1;
    for (int part = 0; part < 2 * GRIDDING_LANES; part += LANES) {
        floats sums[TILE_CELLS] = {0};
        for (const struct gathered *one = list; one < list + count; one++) {
            const floats sample = load((const float *)one->sample + part);
#pragma GCC unroll 16
            for (int cell = 0; cell < TILE_CELLS; cell++)
                sums[cell] += sample * one->across[cell / GRIDDING_TILE] * one->down[cell % GRIDDING_TILE];
        }
        for (int cell = 0; cell < TILE_CELLS; cell++)
            *(loose_floats *)((float *)&cells[cell] + part) += signs * sums[cell];
    }
}

static void gather(const struct host_spokes *spokes, int x, int y, struct host_waves *cells) {
    const struct gridding *plan = &spokes->plan;
    memset(cells, 0, (size_t)TILE_CELLS * sizeof *cells);
    for (int index = 0; index < TILE_IMAGES; index++) {
        const struct tile_image image = tile_image_of(plan, x, y, index);
        struct gathered list[GATHER_BATCH];
        int count = 0;
        for (int spoke = image.first_spoke; spoke < image.end_spoke; spoke++) {
            const struct spoke_part part = gridding_cross(plan, &image, &plan->spokes[spoke]);
            const struct host_waves *first =
                spokes->samples + (int64_t)plan->spokes[spoke].view * plan->samples + part.first;
            for (int i = 0; i < part.count; i++) {
                __builtin_prefetch(list[count].sample = first + i);
                weigh_tile(spokes, part.x + (float)i * part.step_x, list[count].across);
                weigh_tile(spokes, part.y + (float)i * part.step_y, list[count].down);
                if (++count == GATHER_BATCH) {
                    add_gathered(list, count, image.sign, cells);
                    count = 0;
                }
            }
        }
        if (count > 0)
            add_gathered(list, count, image.sign, cells);
    }
}
