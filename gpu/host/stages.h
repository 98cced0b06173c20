/* The host's stages, which device.c puts together. */
#pragma once

#include "gpu/device.h"
#include "gpu/host/kernels.h"
#include "gpu/host/scratch.h"

/* The stages that differ with the geometry, or for the Fourier method. */
struct host_geometry {
    struct cut (*cut)(const struct slab *slab, int64_t slices);
    /* Filters the band, or takes `sinograms` as they are unless they are NULL. */
    bool (*fill)(struct slab *slab, const struct piece *piece, const float *sinograms, struct error *error);
    void (*backproject)(const struct slab *slab, const struct piece *piece, float scale,
                        float *const *volumes);
    void (*free)(void);
};

extern const struct host_geometry host_parallel, host_feldkamp, host_fourier;

/* Follows each call of a kernel, which the compiler may end with the upper halves of the vector registers in
 * use. The thread, and any that it starts, would then take 200 ns for each logarithm, as it changes between
 * SSE and the C library's AVX. */
static inline void host_kernel_done(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper");
#endif
    report_progress();
}

bool host_begin(struct slab *slab, int64_t floats, float **arrays, struct error *error);
bool host_pause(struct slab *slab, struct error *error);
bool host_resume(struct slab *slab, float **arrays, struct error *error);
void host_forget(struct slab *slab);
bool host_correct_lines(struct slab *slab, float *lines, struct error *error);
int64_t host_array_room(const struct recipe *recipe, int kernel, int64_t slices, enum array_room room);
bool host_convolve(const struct convolving *job, struct error *error);
bool host_cut_out(const struct cutout *job, struct error *error);
bool host_vary(const struct variation *job, struct error *error);
bool host_mix(const struct mix *mix, struct error *error);
bool host_dot(const float *a, const float *b, int64_t count, int parts, double *sums, struct error *error);
bool host_is_finite(const float *values, struct runs runs, bool *is_finite, struct error *error);
bool host_copy(void *to, int64_t to_step, const void *from, struct runs runs, struct error *error);
void host_arrays_free(void);

typedef bool host_map(const struct rays *rays, const float *in, float *out, struct error *error);
host_map host_joseph_project, host_joseph_transpose, host_spectra_project, host_spectra_transpose,
    host_walk_project, host_walk_transpose;
void host_joseph_free(void);
void host_spectra_free(void);
void host_walk_free(void);
