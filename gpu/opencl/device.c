/* An OpenCL device. It back-projects one slice while the host's cores filter the next.
 * A slab is done by the time device_submit returns. */
#include "gpu/device.h"

#include <omp.h>

#include "gpu/algebra.h"
#include "gpu/host/stages.h"
#include "gpu/opencl/backproject.h"

#define SLAB_SLICES 16

static struct kernel_info kernels[KERNEL_COUNT] = {
    [KERNEL_LOCAL] = {"local", NULL, true, ALL_INTERPOLATIONS, 2e-4, 1, SLAB_SLICES, false, FOR_PARALLEL, 0},
    [KERNEL_IMAGE] = {"image", NULL, false, 1U << INTERPOLATION_LINEAR, 5e-3, 1, SLAB_SLICES, false,
                      FOR_PARALLEL, 0},
};

static struct opencl opencl;
static struct scratch filtered, voxels;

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
    scratch_free(&voxels);
}

int device_kernels(const struct kernel_info **list) {
    *list = kernels;
    return KERNEL_COUNT;
}

const struct algebra *device_algebra(void) {
    return NULL;
}

int64_t device_slab_limit(const struct recipe *recipe, int kernel) {
    return backproject_fits(recipe, kernel) ? MAX_SLAB_SLICES : 0;
}

bool device_pin(void *base, int64_t bytes, struct error *error) {
    (void)base, (void)bytes, (void)error;
    return true;
}

void device_unpin(void *base) {
    (void)base;
}

static bool filter_slice(struct slab *slab, int64_t slice, struct error *error) {
    const double start = now_s();
    const bool ok = host_filter(slab, slice, filtered.memory, slab->recipe.row.bins, error);
    slab->chain_s += now_s() - start;
    return ok;
}

bool device_submit(struct slab *slab, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const bool converts = recipe_converts(recipe);
    slab->chain_s = slab->kernel_s = 0;
    if (!scratch_reserve(&filtered, INT64_C(4) * recipe->row.bins * slab->views.count, error) ||
        (converts &&
         !scratch_reserve(&voxels, INT64_C(4) * recipe->grid.width * recipe->grid.height, error)) ||
        !backproject_prepare(slab, error) || !filter_slice(slab, slab->slices.first, error))
        return false;
    for (int64_t slice = slab->slices.first; slice < slab->slices.end; slice++) {
        void *out = slab->out[slice - slab->slices.first];
        if (!backproject_start(slab, filtered.memory, error) ||
            (slice + 1 < slab->slices.end && !filter_slice(slab, slice + 1, error)) ||
            !backproject_finish(slab, converts ? voxels.memory : out, error))
            return false;
        if (converts)
            host_convert(recipe, voxels.memory, out);
    }
    slab->chain_s += slab->kernel_s;
    return true;
}

bool device_poll(struct slab *slab, bool *done, struct error *error) {
    (void)slab, (void)error;
    *done = true;
    return true;
}
