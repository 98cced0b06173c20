/* Filtered frames in the host's memory, drawn by its cores. */
#include <omp.h>
#include <stdlib.h>

#include "gpu/host/convolve.h"
#include "gpu/host/filter.h"
#include "gpu/live/store.h"

#define ROOM_BYTES (512 * MIB)
#define BATCH_FRAMES 64
#define STRETCH 256

struct store {
    uint16_t *kept;
    float *lines;
};

static struct scratch canvases[CANVASES];

int64_t store_room(void) {
    return ROOM_BYTES;
}

bool store_thread_begin(const struct device_config *config, struct error *error) {
    (void)error;
    omp_set_num_threads(config->threads);
    return true;
}

bool store_open(struct store **out, const struct slab *slab, struct error *error) {
    struct store *store = *out = malloc(sizeof *store);
    if (store)
        *store = (struct store){malloc((size_t)kept_bytes(&slab->recipe)),
                                malloc(BATCH_FRAMES * (size_t)slab->recipe.row.bins * sizeof(float))};
    return (store && store->kept && store->lines) ||
           fail(error, STATUS_NO_MEMORY, "no memory for the filtered frames: lower view_memory");
}

void store_close(struct store *store) {
    if (store) {
        free(store->kept);
        free(store->lines);
    }
    free(store);
}

void store_free_spare(void) {}

void store_free_canvases(void) {
    for (int i = 0; i < CANVASES; i++)
        scratch_free(&canvases[i]);
}

int store_group(void) {
    return CONVOLVE_ROWS;
}

int store_batch(const struct store *store) {
    (void)store;
    return BATCH_FRAMES;
}

bool store_add(struct store *store, struct slab *slab, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const struct range sinograms = slab->slices;
    const int64_t bins = recipe->row.bins, slices = range_count(sinograms);
    struct slab part = slab_part(slab, sinograms);
    for (int64_t z = 0; z < slices; z++) {
        const int64_t sinogram = sinograms.first + z;
        if (sinogram == part.slices.end)
            part = slab_part(slab, (struct range){sinogram, sinograms.end});
        if (!host_filter(&part, sinogram, store->lines, bins, error))
            return false;
        report_drawing();
        for (int64_t view = 0; view < slab->views.count; view++) {
            uint16_t *kept = store->kept + ((recipe->settings.frames.first + view) * slices + z) * bins;
            for (int64_t bin = 0; bin < bins; bin++)
                kept[bin] = keep_value(store->lines[view * bins + bin]);
        }
    }
    return true;
}

bool store_draw(struct store *store, const struct drawing *drawing, const struct ray *rays,
                const struct quick_sight *sights, float *out, struct error *error) {
    const int width = drawing->plane.width;
    if (!scratch_reserve(&canvases[drawing->canvas], INT64_C(4) * width * drawing->plane.height, error))
        return false;
    float *const canvas = canvases[drawing->canvas].memory;
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int row = 0; row < drawing->plane.height; row++)
        for (int first = 0; first < width; first += STRETCH) {
            const int count = (int)min64(STRETCH, width - first);
            struct spot spots[STRETCH];
            float sums[STRETCH] = {0};
            for (int i = 0; i < count; i++)
                spots[i] = spot_of(drawing, first + i, row);
            for (int ray = 0; ray < drawing->ray_count; ray++)
                for (int i = 0; i < count; i++)
                    if (spots[i].inside)
                        sums[i] += sum_rays(drawing, store->kept, &rays[ray], &sights[ray], 1, spots[i]);
            for (int64_t i = 0, at = (int64_t)row * width + first; i < count; i++, at++) {
                canvas[at] = (drawing->adds ? canvas[at] : 0) + sums[i];
                out[at] = drawing->scale * canvas[at];
            }
            report_drawing();
        }
    return true;
}
