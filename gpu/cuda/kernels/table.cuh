/* The CUDA back-projectors. Each one for a parallel beam computes, for every slice of a gpu_slab,
 *     voxel(x, y) = voxel_scale * sum over views of filtered(axis_bin + x cos + y sin),
 * and writes zero outside the mask. Their twin is reference_error(). */
#pragma once

#include "gpu/cuda/common.cuh"

/* The texture objects that a launch made. They must outlive it, so the slab's task keeps them. */
struct texture_list {
    cudaTextureObject_t objects[MAX_SLAB_SLICES];
    int count;
};

/* Adds to the list a texture that interpolates, and is zero outside. The texels are aligned to 512 bytes, and
 * their lines to 32. */
bool texture_make(void *d_texels, filtered_format format, int width, int height, int pitch_texels,
                  texture_list *textures, cudaTextureObject_t *texture, struct error *error);
void textures_destroy(texture_list *textures);

constexpr int64_t KERNEL_TABLE_BYTES = sizeof(sight) * MAX_JOB_FRAMES;

/* What a launch has besides the filtered band. */
struct backprojection {
    struct slab *slab;
    struct piece piece;
    cudaStream_t stream;
    texture_list *textures;
    char *d_scratch;
    /* Room for a table of the kernel's own. It goes with the uploads, or it would wait behind the next
     * slab's. */
    void *table, *d_table;
    cudaStream_t upload;
    cudaEvent_t uploaded;
};

inline bool upload_table(const backprojection &given, int64_t bytes, struct error *error) {
    TRY(cudaMemcpyAsync(given.d_table, given.table, bytes, cudaMemcpyHostToDevice, given.upload));
    TRY(cudaEventRecord(given.uploaded, given.upload));
    TRY(cudaStreamWaitEvent(given.stream, given.uploaded));
    return true;
}

struct cuda_kernel {
    kernel_info info;
    filtered_format format;
    /* Why the device cannot run it, or NULL. NULL itself if every device can. */
    const char *(*missing)(const cudaDeviceProp &device);
    /* The scratch memory that it needs for a band. NULL if none. */
    int64_t (*scratch_bytes)(const recipe &recipe, int64_t sinograms, int pitch_bins);
    bool (*launch)(const gpu_slab &band, const backprojection &given, struct error *error);
};

extern const cuda_kernel *const cuda_kernels[];
extern const int cuda_kernel_count;
