/* An OpenCL device. It back-projects one slice while the host's cores filter the next. */
#include "gpu/device.h"

#include <omp.h>

#include "gpu/host/filter.h"
#include "gpu/host/output.h"
#include "gpu/opencl/backproject.h"

#define SLAB_SLICES 16

static struct kernel_info kernels[KERNEL_COUNT] = {
    [KERNEL_LOCAL] = {.name = "local",
                      .single = true,
                      .interpolations = ALL_INTERPOLATIONS,
                      .tolerance = 2e-4,
                      .step = 1,
                      .most = SLAB_SLICES,
                      .geometries = FOR_PARALLEL},
    [KERNEL_IMAGE] = {.name = "image",
                      .interpolations = ONLY_LINEAR,
                      .tolerance = 5e-3,
                      .step = 1,
                      .most = SLAB_SLICES,
                      .geometries = FOR_PARALLEL},
};

static struct opencl opencl;
static struct scratch filtered;
static struct range awaited; /* the slice whose output waits for its sums, if any */

bool device_open(const struct device_config *config, struct device_info *info, struct error *error) {
    *info = (struct device_info){.depth = 1};
    if (!opencl_open(&opencl, config->index, info, error) || !backproject_open(&opencl, error))
        return false;
    if (config->memory_bytes > 0)
        opencl.memory_bytes = min64(opencl.memory_bytes, config->memory_bytes);
    if (opencl.largest_image_width == 0)
        kernels[KERNEL_IMAGE].missing = "needs a device with images";
    kernels[KERNEL_IMAGE].outclassed = opencl.is_cpu; /* which samples in software */
    omp_set_num_threads(config->threads);
    info->memory_bytes = opencl.memory_bytes;
    info->trial_columns = opencl.is_cpu ? 64 : 768;
    return true;
}

void device_close(void) {
    backproject_close();
    opencl_close(&opencl);
    host_filter_free();
    scratch_free(&filtered);
    host_output_free();
}

int device_kernels(const struct kernel_info **list) {
    *list = kernels;
    return KERNEL_COUNT;
}

int64_t device_slab_limit(const struct recipe *recipe, int kernel) {
    return backproject_fits(recipe, kernel) ? MAX_SLAB_SLICES : 0;
}

static bool begin(struct slab *slab, int64_t floats, float **arrays, struct error *error) {
    (void)floats;
    *arrays = NULL;
    awaited = (struct range){0, 0};
    return scratch_reserve(&filtered, INT64_C(4) * slab->recipe.row.bins * slab->views.count, error) &&
           backproject_prepare(slab, error);
}

static struct cut cut(const struct slab *slab, int64_t slices) {
    (void)slab, (void)slices;
    return (struct cut){1, 1};
}

static bool filter(struct slab *slab, const struct piece *piece, struct error *error) {
    const double start = now_s();
    const bool ok = host_filter(slab, piece->band.first, filtered.memory, slab->recipe.row.bins, error);
    slab->chain_s += now_s() - start;
    return ok;
}

static bool deliver_awaited(struct slab *slab, struct error *error) {
    float *voxels;
    return range_count(awaited) == 0 ||
           (host_own_volumes(slab, awaited, &voxels, error) && backproject_finish(slab, voxels, error) &&
            host_output(slab, awaited, NULL, error));
}

// NOLINTNEXTLINE(readability-non-const-parameter): it has no arrays
static bool backproject(struct slab *slab, const struct piece *piece, double scale, float *volumes,
                        struct error *error) {
    (void)piece, (void)volumes;
    return deliver_awaited(slab, error) && backproject_start(slab, filtered.memory, scale, error);
}

static bool output(struct slab *slab, struct range slices, const float *results, struct error *error) {
    (void)results;
    awaited = slices;
    const bool ok = slices.end < slab->slices.end || deliver_awaited(slab, error);
    slab->chain_s += slices.end < slab->slices.end ? 0 : slab->kernel_s;
    return ok;
}

const struct stages device_stages = {
    .begin = begin, .cut = cut, .filter = filter, .backproject = backproject, .output = output};
