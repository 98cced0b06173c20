#include "gpu/host/feldkamp.h"

#include "gpu/device.h"
#include "gpu/host/kernels.h"
#include "gpu/host/stages.h"

/* Sinograms are turned this many at a time, so that each write fills a cache line. */
#define TURNED_ROWS 16
/* A band of filtered sinograms stays under this, if two do. */
#define BAND_BYTES (1 * GIB)

static struct scratch sinograms, filtered, voxels;

void host_feldkamp_free(void) {
    scratch_free(&sinograms);
    scratch_free(&filtered);
    scratch_free(&voxels);
}

/* Leaves the rows in `filtered`, as [view][bin][row]. */
static bool filter_rows(struct slab *slab, struct range rows, bool is_first, struct error *error) {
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
        for (int64_t i = 0; i < turned; i++) {
            if (!host_filter(&part, first + i, lines + i * each, bins, error))
                return false;
            if (is_first || first + i > rows.first)
                slab_count_repairs(slab, first + i, part.repaired[first + i - part.slices.first]);
        }
#pragma omp parallel for
        for (int64_t at = 0; at < each; at++)
            for (int64_t i = 0; i < turned; i++)
                out[at * count + first - rows.first + i] = lines[i * each + at];
    }
    return true;
}

static void backproject(const struct host_cone *cone, int kernel) {
    const struct slice_grid *grid = &cone->recipe->grid;
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int row = 0; row < grid->height; row += CONE_BLOCK)
        for (int col = 0; col < grid->width; col += CONE_BLOCK) {
            host_kernels_of(kernel)->backproject_cone(cone, col, row);
            report_progress();
        }
}

static void add_band(struct slab *slab, struct range rows, struct range band, float *const *out) {
    const double start = now_s();
    for (int64_t first = slab->slices.first; first < slab->slices.end; first += CONE_SLICES) {
        const struct host_cone cone = {&slab->recipe,
                                       &slab->views,
                                       {first, min64(first + CONE_SLICES, slab->slices.end)},
                                       cone_lens_of(&slab->recipe, rows, band),
                                       (int)range_count(band),
                                       filtered.memory,
                                       (float)slab_output_scale(slab),
                                       out + (first - slab->slices.first)};
        backproject(&cone, slab->kernel);
    }
    slab->kernel_s += now_s() - start;
}

bool host_feldkamp(struct slab *slab, struct error *error) {
    _Static_assert(MAX_SLAB_SLICES % TURNED_ROWS == 0, "a part ends where rows are turned");
    const struct recipe *recipe = &slab->recipe;
    const int64_t slices = range_count(slab->slices),
                  slice_voxels = (int64_t)recipe->grid.width * recipe->grid.height;
    const bool converts = recipe_converts(recipe);
    if (converts && !scratch_reserve(&voxels, 4 * slice_voxels * slices, error))
        return false;
    float *out[MAX_SLAB_SLICES];
    for (int64_t i = 0; i < slices; i++)
        out[i] = converts ? (float *)voxels.memory + i * slice_voxels : slab->out[i];

    const struct range rows = recipe_sinograms_for(recipe, slab->slices);
    const int64_t fit = BAND_BYTES / (INT64_C(4) * slab->views.count * recipe->row.bins);
    for (struct range band = {0, 0}; band.end < rows.end;) {
        band = cone_next_band(rows, band, max64(2, slab->band_limit > 0 ? slab->band_limit : fit));
        if (!filter_rows(slab, band, band.first == rows.first, error))
            return false;
        add_band(slab, rows, band, out);
    }
    for (int64_t i = 0; converts && i < slices; i++)
        host_convert(recipe, out[i], slab->out[i]);
    return true;
}
