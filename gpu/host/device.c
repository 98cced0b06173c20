/* The host's cores as a device. A slab is done by the time device_submit returns. */
#include "gpu/device.h"

#include <omp.h>

#include "gpu/host/algebra.h"
#include "gpu/host/feldkamp.h"
#include "gpu/host/kernels.h"
#include "gpu/host/parallel.h"
#include "gpu/host/stages.h"

#define SLAB_SLICES 8
#define CONE_COST 9

#define HOST_KERNEL(kernel_name)                                                                             \
    {                                                                                                        \
        kernel_name, NULL, true, ALL_INTERPOLATIONS, 2e-4, 1, SLAB_SLICES, false, FOR_PARALLEL | FOR_CONE,   \
            CONE_COST                                                                                        \
    }
#ifdef __x86_64__
static struct kernel_info kernels[] = {HOST_KERNEL("plain"), HOST_KERNEL("avx2"), HOST_KERNEL("avx512")};
static const struct host_kernels *const functions[] = {&kernels_plain, &kernels_avx2, &kernels_avx512};
#else
static struct kernel_info kernels[] = {HOST_KERNEL("plain")};
static const struct host_kernels *const functions[] = {&kernels_plain};
#endif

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
    host_parallel_free();
    host_feldkamp_free();
    host_algebra_free();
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

bool device_submit(struct slab *slab, struct error *error) {
    const double start = now_s();
    slab->kernel_s = 0;
    const bool ok = (slab->recipe.settings.beam == BEAM_CONE ? host_feldkamp : host_parallel)(slab, error);
    slab->chain_s = now_s() - start;
    return ok;
}

bool device_poll(struct slab *slab, bool *done, struct error *error) {
    (void)slab, (void)error;
    *done = true;
    return true;
}
