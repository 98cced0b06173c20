#include "gpu/host/parallel.h"

#include "gpu/device.h"
#include "gpu/host/kernels.h"
#include "gpu/host/stages.h"
#include "gpu/shift.h"

/* Slices are made together only while their filtered views stay under this. */
#define GROUP_BYTES (256 * MIB)

static struct scratch filtered, voxels;

void host_parallel_free(void) {
    scratch_free(&filtered);
    scratch_free(&voxels);
}

/* Takes the next group of slices from `first` on, and finds room for its rows, which the caller fills. */
static float *begin_group(const struct slab *slab, int64_t first, struct host_projection *group,
                          struct error *error) {
    /* An odd number of cache lines, so that the rows do not crowd into a few of the cache's sets. */
    const int64_t pitch = (divide_up(slab->recipe.row.bins + 2 * HOST_MARGIN, 16) | 1) * 16;
    const int64_t most = min64(GROUP_BYTES / (4 * pitch * slab->views.count), slab->slices.end - first);
    const int slices = most >= HOST_GROUP ? HOST_GROUP : most >= 2 ? 2 : 1;
    if (!scratch_reserve(&filtered, 4 * pitch * slices * slab->views.count, error))
        return NULL;
    float *rows = (float *)filtered.memory + HOST_MARGIN;
    *group = (struct host_projection){&slab->recipe, &slab->views, slices, rows, pitch, 1, {0}};
    return rows;
}

static void backproject(const struct host_projection *group, int kernel) {
    const struct slice_grid *grid = &group->recipe->grid;
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int row = 0; row < grid->height; row += HOST_BLOCK)
        for (int col = 0; col < grid->width; col += HOST_BLOCK) {
            host_kernels_of(kernel)->backproject(group, col, row);
            report_progress();
        }
}

bool host_parallel(struct slab *slab, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const int64_t slice_voxels = (int64_t)recipe->grid.width * recipe->grid.height;
    const bool converts = recipe_converts(recipe);
    struct host_projection group;
    for (int64_t first = slab->slices.first; first < slab->slices.end; first += group.slices) {
        float *rows = begin_group(slab, first, &group, error);
        if (!rows || (converts && !scratch_reserve(&voxels, 4 * slice_voxels * group.slices, error)))
            return false;
        void **out = &slab->out[first - slab->slices.first];
        group.scale = (float)slab_output_scale(slab);
        for (int i = 0; i < group.slices; i++) {
            if (!host_filter(slab, first + i, rows + i * group.pitch, group.slices * group.pitch, error))
                return false;
            group.out[i] = converts ? (float *)voxels.memory + i * slice_voxels : out[i];
        }
        const double start = now_s();
        backproject(&group, slab->kernel);
        slab->kernel_s += now_s() - start;
        for (int i = 0; converts && i < group.slices; i++)
            host_convert(recipe, group.out[i], out[i]);
    }
    return true;
}

bool host_backproject(const struct slab *slab, const float *sinograms, float *volumes, struct error *error) {
    const struct row_layout *row = &slab->recipe.row;
    const int64_t slice_voxels = (int64_t)slab->recipe.grid.width * slab->recipe.grid.height;
    struct host_projection group;
    for (int64_t first = 0; first < range_count(slab->slices); first += group.slices) {
        float *rows = begin_group(slab, slab->slices.first + first, &group, error);
        if (!rows)
            return false;
#pragma omp parallel for collapse(2)
        for (int64_t view = 0; view < slab->views.count; view++)
            for (int i = 0; i < group.slices; i++) {
                const float *line = sinograms + ((first + i) * slab->views.count + view) * row->columns;
                for (int bin = 0; bin < row->bins; bin++)
                    rows[(view * group.slices + i) * group.pitch + bin] = unfiltered_bin(row, line, bin);
            }
        for (int i = 0; i < group.slices; i++)
            group.out[i] = volumes + (first + i) * slice_voxels;
        backproject(&group, slab->kernel);
    }
    return true;
}
