/* The back-projectors that need no tensor cores: through the texture unit, from shared memory, or both. */
#include <type_traits>

#include "gpu/cuda/kernels/sampled.cuh"
#include "gpu/cuda/kernels/staged.cuh"
#include "gpu/cuda/kernels/table.cuh"

namespace {

constexpr int THREADS = SAMPLED_THREADS;
static_assert(THREADS == STAGED_THREADS, "the hybrid launches both kinds of block");

/* Four lanes are float16, since a wider texel than 8 bytes takes two fetches' time. */
template <int LANES> using texel_type = std::conditional_t<LANES == 4, __half, float>;
template <int LANES> constexpr filtered_format FORMAT = {LANES, sizeof(texel_type<LANES>) == 2};

/* In a hybrid launch the two kinds of block form a chequerboard, so each multiprocessor gets some of each. */
template <int LANES, int SPLIT, bool HYBRID>
__global__ __launch_bounds__(THREADS) void by_sampling(const gpu_slab slab, cudaTextureObject_t filtered,
                                                       int first_slice) {
    if constexpr (HYBRID)
        if ((blockIdx.x + blockIdx.y) % 2 == 0)
            return block_by_staging<linear_cells, LANES, texel_type<LANES>, LANES>(slab, first_slice);
    block_by_sampling<LANES, SPLIT>(slab, filtered, first_slice);
}

template <class Cells, int SLICES>
__global__ __launch_bounds__(THREADS) void by_staging(const gpu_slab slab, int first_slice) {
    block_by_staging<Cells, SLICES, float, 1>(slab, first_slice + blockIdx.z * SLICES);
}

/* A launch for each group, with a texture of its own. */
template <int LANES, int SPLIT, bool HYBRID>
bool launch_textured(const gpu_slab &slab, const backprojection &given, struct error *error) {
    for (int slice = 0; slice < slab.slices; slice += LANES) {
        cudaTextureObject_t texture;
        if (!texture_make(slab.filtered + slice / LANES * slab.group_bytes, FORMAT<LANES>, slab.row.bins,
                          slab.view_count, slab.pitch_bins, given.textures, &texture, error))
            return false;
        by_sampling<LANES, SPLIT, HYBRID>
            <<<blocks_over(slab.grid, SAMPLED_SIDE<SPLIT>, 1), THREADS, 0, given.stream>>>(slab, texture,
                                                                                           slice);
    }
    TRY(cudaGetLastError());
    return true;
}

/* Four slices at a time share the work of finding positions. */
template <class Cells> void launch_staged_with(const gpu_slab &slab, cudaStream_t stream) {
    const int fours = slab.slices / 4, ones = slab.slices % 4;
    if (fours > 0)
        by_staging<Cells, 4><<<blocks_over(slab.grid, BLOCK, fours), THREADS, 0, stream>>>(slab, 0);
    if (ones > 0)
        by_staging<Cells, 1><<<blocks_over(slab.grid, BLOCK, ones), THREADS, 0, stream>>>(slab, 4 * fours);
}

bool launch_staged(const gpu_slab &slab, const backprojection &given, struct error *error) {
    if (slab.interpolation == INTERPOLATION_LINEAR)
        launch_staged_with<linear_cells>(slab, given.stream);
    else if (slab.interpolation == INTERPOLATION_NEAREST)
        launch_staged_with<rounded_cells<INTERPOLATION_NEAREST>>(slab, given.stream);
    else
        launch_staged_with<rounded_cells<INTERPOLATION_OVERSAMPLED>>(slab, given.stream);
    TRY(cudaGetLastError());
    return true;
}

template <int LANES, int SPLIT = 1, bool HYBRID = false> constexpr cuda_kernel textured(const char *name) {
    return {.info = {.name = name,
                     .interpolations = ONLY_LINEAR,
                     .tolerance = 5e-3,
                     .step = LANES,
                     .most = 16,
                     .geometries = FOR_PARALLEL},
            .format = FORMAT<LANES>,
            .launch = launch_textured<LANES, SPLIT, HYBRID>};
}

} // namespace

extern const cuda_kernel texture_kernel = textured<1>("texture");
extern const cuda_kernel texture2_kernel = textured<2>("texture2");
extern const cuda_kernel texture4_kernel = textured<4>("texture4");
extern const cuda_kernel texture_split_kernel = textured<1, 4>("texture-split");
extern const cuda_kernel hybrid_kernel = textured<4, 1, true>("hybrid");
extern const cuda_kernel shared_kernel = {.info = {.name = "shared",
                                                   .single = true,
                                                   .interpolations = ALL_INTERPOLATIONS,
                                                   .tolerance = 2e-4,
                                                   .step = 1,
                                                   .most = 32,
                                                   .geometries = FOR_PARALLEL},
                                          .format = {.lanes = 1},
                                          .launch = launch_staged};
