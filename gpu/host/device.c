/* The host's cores as a device. Each stage has finished when it returns. */
#include "gpu/device.h"

#include <omp.h>

#include "gpu/host/filter.h"
#include "gpu/host/output.h"
#include "gpu/host/stages.h"

#define HOST_KERNEL(kernel_name)                                                                             \
    {                                                                                                        \
        .name = (kernel_name), .single = true, .interpolations = ALL_INTERPOLATIONS | BY_SPECTRA,            \
        .tolerance = 2e-4, .step = 1, .most = 8, .geometries = FOR_PARALLEL | FOR_CONE | FOR_FREE, .cost = 9 \
    }
#ifdef __x86_64__
static struct kernel_info kernels[] = {HOST_KERNEL("plain"), HOST_KERNEL("avx2"), HOST_KERNEL("avx512")};
static const struct host_kernels *const functions[] = {&kernels_plain, &kernels_avx2, &kernels_avx512};
#else
static struct kernel_info kernels[] = {HOST_KERNEL("plain")};
static const struct host_kernels *const functions[] = {&kernels_plain};
#endif

static const struct host_geometry *const by_geometry[GEOMETRY_COUNT] = {
    [GEOMETRY_PARALLEL] = &host_parallel,
    [GEOMETRY_CONE] = &host_feldkamp,
    [GEOMETRY_FREE_PARALLEL] = &host_feldkamp,
    [GEOMETRY_FREE_CONE] = &host_feldkamp,
};

static const struct host_geometry *stages_for(const struct slab *slab) {
    return method_rules[slab->recipe.method].by_spectra ? &host_fourier : by_geometry[slab->recipe.geometry];
}

const struct host_kernels *host_kernels_of(int kernel) {
    return functions[kernel];
}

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
    host_arrays_free();
    host_output_free();
    host_joseph_free();
    host_spectra_free();
    host_walk_free();
    host_fourier.free();
    for (int i = 0; i < GEOMETRY_COUNT; i++)
        by_geometry[i]->free();
}

int device_kernels(const struct kernel_info **list) {
    *list = kernels;
    return (int)COUNT_OF(kernels);
}

int64_t device_slab_limit(const struct recipe *recipe, int kernel) {
    (void)recipe, (void)kernel;
    return MAX_SLAB_SLICES;
}

static struct cut cut(const struct slab *slab, int64_t slices) {
    return stages_for(slab)->cut(slab, slices);
}

static bool load(struct slab *slab, const struct piece *piece, const float *sinograms, struct error *error) {
    const double start = now_s();
    const bool ok = stages_for(slab)->fill(slab, piece, sinograms, error);
    slab->chain_s += now_s() - start;
    return ok;
}

static bool filter(struct slab *slab, const struct piece *piece, struct error *error) {
    return load(slab, piece, NULL, error);
}

static bool backproject(struct slab *slab, const struct piece *piece, double scale, float *volumes,
                        struct error *error) {
    float *each[MAX_SLAB_SLICES];
    for (int64_t i = 0; volumes && i < range_count(piece->slices); i++)
        each[i] = volumes + i * recipe_slice_voxels(&slab->recipe);
    if (!volumes && !host_own_volumes(slab, piece->slices, each, error))
        return false;
    const double start = now_s();
    stages_for(slab)->backproject(slab, piece, (float)scale, each);
    slab->kernel_s += now_s() - start;
    slab->chain_s += now_s() - start;
    return true;
}

static host_map *const maps[][2] = {
    [RAYS_IN_SLICES] = {host_joseph_project, host_joseph_transpose},
    [RAYS_BY_SPECTRA] = {host_spectra_project, host_spectra_transpose},
    [RAYS_IN_SPACE] = {host_walk_project, host_walk_transpose},
};

static bool project(const struct rays *rays, const float *volumes, float *projections, struct error *error) {
    return maps[rays->kind][0](rays, volumes, projections, error);
}

static bool transpose(const struct rays *rays, const float *projections, float *volumes,
                      struct error *error) {
    return maps[rays->kind][1](rays, projections, volumes, error);
}

const struct stages device_stages = {.begin = host_begin,
                                     .cut = cut,
                                     .filter = filter,
                                     .backproject = backproject,
                                     .output = host_output,

                                     .most_array_slices = HOST_GROUP,
                                     .projection_cost = 4,
                                     .walk_cost = 60,
                                     .array_room = host_array_room,
                                     .pause = host_pause,
                                     .resume = host_resume,
                                     .forget = host_forget,
                                     .correct = host_correct_lines,
                                     .load = load,
                                     .project = project,
                                     .transpose = transpose,
                                     .convolve = host_convolve,
                                     .cut_out = host_cut_out,
                                     .vary = host_vary,
                                     .mix = host_mix,
                                     .dot = host_dot,
                                     .is_finite = host_is_finite,
                                     .copy = host_copy};
