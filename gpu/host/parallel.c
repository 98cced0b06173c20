/* A parallel beam on the host's cores. A piece is a group of slices, whose rows lie side by side. */
#include "gpu/host/filter.h"
#include "gpu/host/stages.h"
#include "gpu/shift.h"

/* Slices are made together only while their filtered views stay under this. */
#define GROUP_BYTES (256 * MIB)

static struct scratch filtered;

static void free_memory(void) {
    scratch_free(&filtered);
}

/* An odd number of cache lines, so that the rows do not crowd into a few of the cache's sets. */
static int64_t pitch_of(const struct slab *slab) {
    return (divide_up(slab->recipe.row.bins + 2 * HOST_MARGIN, 16) | 1) * 16;
}

static struct cut cut(const struct slab *slab, int64_t slices) {
    const int64_t most = min64(GROUP_BYTES / (4 * pitch_of(slab) * slab->views.count), slices);
    const int64_t group = most >= HOST_GROUP ? HOST_GROUP : most >= 2 ? 2 : 1;
    return (struct cut){group, group};
}

static bool fill(struct slab *slab, const struct piece *piece, const float *sinograms, struct error *error) {
    const struct row_layout *row = &slab->recipe.row;
    const int64_t pitch = pitch_of(slab), slices = range_count(piece->slices), views = slab->views.count;
    if (!scratch_reserve(&filtered, 4 * pitch * slices * views, error))
        return false;
    float *rows = (float *)filtered.memory + HOST_MARGIN;
    if (!sinograms) {
        bool ok = true;
        for (int64_t i = 0; ok && i < slices; i++)
            ok = host_filter(slab, piece->slices.first + i, rows + i * pitch, slices * pitch, error);
        return ok;
    }
#pragma omp parallel for collapse(2)
    for (int64_t view = 0; view < views; view++)
        for (int64_t i = 0; i < slices; i++)
            for (int bin = 0; bin < row->bins; bin++)
                rows[(view * slices + i) * pitch + bin] =
                    unfiltered_bin(row, sinograms + (i * views + view) * row->columns, bin);
    return true;
}

static void backproject(const struct slab *slab, const struct piece *piece, float scale,
                        float *const *volumes) {
    const struct slice_grid *grid = &slab->recipe.grid;
    const struct host_projection group = {&slab->recipe,
                                          &slab->views,
                                          (int)range_count(piece->slices),
                                          (float *)filtered.memory + HOST_MARGIN,
                                          pitch_of(slab),
                                          scale,
                                          volumes};
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int row = 0; row < grid->height; row += HOST_BLOCK)
        for (int col = 0; col < grid->width; col += HOST_BLOCK) {
            host_kernels_of(slab->kernel)->backproject(&group, col, row);
            host_kernel_done();
        }
}

const struct host_geometry host_parallel = {
    .cut = cut, .fill = fill, .backproject = backproject, .free = free_memory};
