/* The host's cores as a device. A slab is done by the time device_submit returns. */
#include "gpu/device.h"

#include <omp.h>
#include <string.h>

#include "gpu/host/backproject.h"
#include "gpu/host/stages.h"

#define SLAB_SLICES 8
/* Slices are made together only while their filtered views stay under this. */
#define GROUP_BYTES (256 * MIB)

#define HOST_KERNEL(kernel_name)                                                                             \
    { kernel_name, NULL, true, ALL_INTERPOLATIONS, 2e-4, 1, SLAB_SLICES, false }
#ifdef __x86_64__
static struct kernel_info kernels[] = {HOST_KERNEL("plain"), HOST_KERNEL("avx2"), HOST_KERNEL("avx512")};
static backproject_block *const functions[] = {backproject_plain, backproject_avx2, backproject_avx512};
#else
static struct kernel_info kernels[] = {HOST_KERNEL("plain")};
static backproject_block *const functions[] = {backproject_plain};
#endif

static struct scratch filtered, voxels;

bool device_list(FILE *out, struct error *error) {
    (void)error;
    fputs("0 host\n", out);
    return true;
}

bool device_open(const struct device_config *config, struct device_info *info, struct error *error) {
    (void)error;
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        kernels[1].missing = "needs a processor with AVX2";
    if (!__builtin_cpu_supports("avx512f"))
        kernels[2].missing = "needs a processor with AVX-512";
    kernels[0].outclassed = !kernels[1].missing;
    kernels[1].outclassed = !kernels[2].missing;
#endif
    omp_set_num_threads(config->threads);
    *info = (struct device_info){.depth = 1, .trial_columns = config->threads > 4 ? 320 : 128};
    snprintf(info->model, sizeof info->model, "%d thread%s", config->threads,
             config->threads == 1 ? "" : "s");
    return true;
}

void device_close(void) {
    host_filter_free();
    scratch_free(&filtered);
    scratch_free(&voxels);
}

int device_kernels(const struct kernel_info **list) {
    *list = kernels;
    return (int)COUNT_OF(kernels);
}

int64_t device_slab_limit(const struct recipe *recipe, int kernel) {
    (void)recipe, (void)kernel;
    return MAX_SLAB_SLICES;
}

bool device_pin(void *base, int64_t bytes, struct error *error) {
    (void)base, (void)bytes, (void)error;
    return true;
}

void device_unpin(void *base) {
    (void)base;
}

/* An odd number of cache lines, so that the rows do not crowd into a few of the cache's sets. */
static int64_t filtered_pitch(const struct recipe *recipe) {
    return (divide_up(recipe->row.bins + 2 * HOST_MARGIN, 16) | 1) * 16;
}

static void backproject(const struct host_projection *projection, backproject_block *function) {
    const struct slice_grid *grid = &projection->recipe->grid;
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int row = 0; row < grid->height; row += HOST_BLOCK)
        for (int col = 0; col < grid->width; col += HOST_BLOCK) {
            function(projection, col, row);
            report_progress();
        }
}

static bool make_group(struct slab *slab, int64_t first, int slices, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const int64_t pitch = filtered_pitch(recipe),
                  slice_voxels = (int64_t)recipe->grid.width * recipe->grid.height;
    const bool converts = recipe->settings.output_type != PIXEL_FLOAT32;
    if (!scratch_reserve(&filtered, 4 * pitch * slices * slab->views.count, error) ||
        (converts && !scratch_reserve(&voxels, 4 * slice_voxels * slices, error)))
        return false;
    float *rows = (float *)filtered.memory + HOST_MARGIN;
    void **out = &slab->out[first - slab->slices.first];
    struct host_projection projection = {
        recipe, &slab->views, slices, rows, pitch, (float)slab_output_scale(slab), {0}};
    for (int i = 0; i < slices; i++) {
        if (!host_filter(slab, first + i, rows + i * pitch, slices * pitch, error))
            return false;
        projection.out[i] = converts ? (float *)voxels.memory + i * slice_voxels : out[i];
    }
    const double start = now_s();
    backproject(&projection, functions[slab->kernel]);
    slab->kernel_s += now_s() - start;
    for (int i = 0; converts && i < slices; i++)
        host_convert(recipe, projection.out[i], out[i]);
    return true;
}

bool device_submit(struct slab *slab, struct error *error) {
    const double start = now_s();
    const int64_t fit = GROUP_BYTES / (4 * filtered_pitch(&slab->recipe) * slab->views.count);
    slab->kernel_s = 0;
    for (int64_t first = slab->slices.first; first < slab->slices.end;) {
        const int64_t most = min64(fit, slab->slices.end - first);
        const int slices = most >= HOST_GROUP ? HOST_GROUP : most >= 2 ? 2 : 1;
        if (!make_group(slab, first, slices, error))
            return false;
        first += slices;
    }
    slab->chain_s = now_s() - start;
    return true;
}

bool device_poll(struct slab *slab, bool *done, struct error *error) {
    (void)slab, (void)error;
    *done = true;
    return true;
}
