/* Every geometry whose slices are not rows, on the host's cores. */
#include <assert.h>

#include "gpu/host/filter.h"
#include "gpu/host/stages.h"

/* Sinograms are turned this many at a time, so that each write fills a cache line. */
#define TURNED_ROWS 16
/* A band of filtered sinograms stays under this, if two do. */
#define BAND_BYTES (1 * GIB)

static struct scratch sinograms, filtered;

static void free_memory(void) {
    scratch_free(&sinograms);
    scratch_free(&filtered);
}

static struct cut cut(const struct slab *slab, int64_t slices) {
    return (struct cut){slices,
                        max64(2, BAND_BYTES / (INT64_C(4) * slab->views.count * slab->recipe.row.bins))};
}

/* Leaves the band in `filtered`, as [view][bin][row]. */
static bool fill(struct slab *slab, const struct piece *piece, const float *unfiltered, struct error *error) {
    _Static_assert(MAX_SLAB_SLICES % TURNED_ROWS == 0, "a part ends where rows are turned");
    assert(!unfiltered);
    const struct range rows = piece->band;
    const int64_t bins = slab->recipe.row.bins, each = slab->views.count * bins, count = range_count(rows);
    if (!scratch_reserve(&sinograms, 4 * each * min64(TURNED_ROWS, count), error) ||
        !scratch_reserve(&filtered, 4 * (each * count + HOST_MARGIN), error))
        return false;
    float *const lines = sinograms.memory, *const out = filtered.memory;
    struct slab part = slab_part(slab, rows);
    for (int64_t first = rows.first; first < rows.end; first += TURNED_ROWS) {
        const int64_t turned = min64(TURNED_ROWS, rows.end - first);
        if (first == part.slices.end)
            part = slab_part(slab, (struct range){first, rows.end});
        part.recipe.cone.moment = piece->moment;
        for (int64_t i = 0; i < turned; i++) {
            if (!host_filter(&part, first + i, lines + i * each, bins, error))
                return false;
            if (piece->moment == 0 && (rows.first == piece->sinograms.first || first + i > rows.first))
                slab_count_repairs(slab, first + i, part.repaired[first + i - part.slices.first]);
        }
#pragma omp parallel for
        for (int64_t at = 0; at < each; at++)
            for (int64_t i = 0; i < turned; i++)
                out[at * count + first - rows.first + i] = lines[i * each + at];
    }
    return true;
}

static void backproject(const struct slab *slab, const struct piece *piece, float scale,
                        float *const *volumes) {
    const struct slice_grid *grid = &slab->recipe.grid;
    for (int64_t first = piece->slices.first; first < piece->slices.end; first += CONE_SLICES) {
        struct host_cone cone = {.recipe = &slab->recipe,
                                 .sights = slab->sights,
                                 .views = slab->views.count,
                                 .slices = {first, min64(first + CONE_SLICES, piece->slices.end)},
                                 .lens = lens_of(&slab->recipe, piece->sinograms, piece->band),
                                 .cone = slab->recipe.cone,
                                 .adds = piece_adds(piece),
                                 .rows = (int)range_count(piece->band),
                                 .filtered = filtered.memory,
                                 .scale = scale,
                                 .out = volumes + (first - piece->slices.first)};
        cone.cone.moment = piece->moment;
#pragma omp parallel for collapse(2) schedule(dynamic)
        for (int row = 0; row < grid->height; row += CONE_BLOCK)
            for (int col = 0; col < grid->width; col += CONE_BLOCK) {
                host_kernels_of(slab->kernel)->backproject_cone(&cone, col, row);
                host_kernel_done();
            }
    }
}

const struct host_geometry host_feldkamp = {
    .cut = cut, .fill = fill, .backproject = backproject, .free = free_memory};
