/* Cone-beam back-projection from one band of filtered sinograms. */
#ifndef GPU_CUDA_KERNELS_CONE_CUH
#define GPU_CUDA_KERNELS_CONE_CUH

#include "gpu/cuda/kernels/table.cuh"

extern "C" {
#include "gpu/quartets.h"
#include "proto/plan/feldkamp.h"
}

/* The filter leaves a band in this format, with a sinogram for each of the gpu_slab's slices. */
constexpr filtered_format CONE_FORMAT = {1, false};

/* The band's views are repacked in layers: one for each quartet. */
struct cone_layers {
    bool single; /* float32, interpolated by the ALUs; else float16 for the texture unit */
    int fold;    /* views in a texel: 4 or 1 */
    int count;
    const quartet *d_quartets;
    char *d_texels;
};

/* Fills `quartets`, and all of the result but its pointers. */
cone_layers cone_arrange(slab &slab, bool single, quartet *quartets);
/* The room that d_texels needs for a band. */
int64_t cone_layers_bytes(const recipe &recipe, int64_t sinograms, int pitch_bins);

/* Queues the work that adds the band to the slab's voxels, or writes them if it is the first. The tallies
 * have room for one more than the band's sinograms. */
bool cone_launch(const slab &slab, range band, const gpu_slab &filtered, const cone_layers &layers,
                 cudaStream_t stream, texture_list *textures, struct error *error);

#endif
