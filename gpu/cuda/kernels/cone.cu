/* Cone-beam back-projection, for flat and arc detectors.
 * Computes  voxel(x, y, z) += scale * sum over views of hit.weight * filtered(hit.bin, hit.row).
 * Method    a thread makes several voxels above each other, which share all but their row. The texture unit
 *           takes as long for 8 bytes as for 2. So where views come in quartets, and a quarter turn maps
 *           the slice onto itself, a texel holds four views and a fetch updates four voxels.
 *           The unit rounds its four weights to 8 bits, which would cost 6e-3 on filtered noise. A line
 *           halfway between each two rows changes no value, and halves the steps that those weights mix.
 *           Finer bins would too, but spread a warp's fetches, which costs a third of the speed.
 * Layout    [layer][line][bin][fold], for as many layers as a texture holds; each launch adds that many.
 * Twin      reference_error(). */
#include <type_traits>

#include "gpu/cuda/kernels/block.cuh"
#include "gpu/cuda/kernels/table.cuh"
extern "C" {
#include "gpu/quartets.h"
#include "proto/plan/feldkamp.h"
}

namespace {

constexpr int SIDE = 16, THREADS = SIDE * SIDE;
template <int FOLD> constexpr int DEPTH = FOLD == 4 ? 8 : 16;
template <bool SINGLE> constexpr int LINES_PER_ROW = SINGLE ? 1 : 2;
/* In a taller texture, float32 would hold fewer bits of a line's fraction than the unit uses. */
constexpr int TEXTURE_LINES = 32768;
/* Views make a quartet if that moves no voxel's shadow by more than this many bins. */
constexpr double QUARTET_BINS = 5e-4;

struct cone_job {
    slice_grid grid;
    struct cone cone;
    cone_lens lens;
    int first_slice, slices;
    int rows, pitch_bins, layers; /* in this texture */
    const view *views;
    const quartet *quartets;
    const float *values; /* if there is no texture */
    cudaTextureObject_t texture;
    const slice_tally *common;
    float scale;
    bool adds;
    float *voxels;
};

/* Leaves the band's largest value in the tally after its last. */
__global__ void find_common(slice_tally *tallies, int count) {
    float largest = 0;
    for (int i = threadIdx.x; i < count; i += 32)
        largest = fmaxf(largest, tallies[i].largest);
    note_largest(tallies[count], largest);
}

/* Neighbouring rows are interpolated, so all get one scale. */
template <class T, int FOLD>
__global__ void pack_layers(const gpu_slab band, const quartet *quartets, texel<T, FOLD> *texels) {
    constexpr int LINES = LINES_PER_ROW<sizeof(T) == 4>;
    const int layer = blockIdx.y, row = blockIdx.x, next = min(row + 1, band.slices - 1);
    const quartet members = quartets[layer];
    const float common = half_scale(band.tallies[band.slices]);
    const float scale = common / half_scale(band.tallies[row]),
                next_scale = common / half_scale(band.tallies[next]);
    const float *__restrict__ sinogram = (const float *)(band.filtered + row * band.group_bytes);
    const float *__restrict__ next_sinogram = (const float *)(band.filtered + next * band.group_bytes);
    texels += ((int64_t)layer * band.slices + row) * LINES * band.pitch_bins;
#pragma unroll 2
    for (int bin = threadIdx.x; bin < band.row.bins; bin += THREADS) {
        texel<T, FOLD> on, between;
#pragma unroll
        for (int i = 0; i < FOLD; i++) {
            const int64_t at = (int64_t)members.views[i] * band.pitch_bins + bin;
            const float value = members.views[i] < 0 ? 0 : scale * sinogram[at];
            on.lane[i] = (T)value;
            between.lane[i] = (T)(members.views[i] < 0 ? 0 : (value + next_scale * next_sinogram[at]) / 2);
        }
        texels[bin] = on;
        if (LINES == 2)
            texels[band.pitch_bins + bin] = between;
    }
}

/* The value does not matter if `row` lies outside the band. */
template <int FOLD, bool SINGLE>
__device__ inline float4 sample(const cone_job &job, int layer, const cone_hit &hit, float row) {
    if constexpr (SINGLE) {
        row -= job.lens.band_first;
        const int upper = min(max((int)row, 0), job.rows - 1);
        const float *at = job.values + ((int64_t)layer * job.rows + upper) * job.pitch_bins + hit.first_bin;
        const float *below = upper + 1 < job.rows ? at + job.pitch_bins : at, part = hit.bin;
        const float first = at[0] + part * (at[1] - at[0]), second = below[0] + part * (below[1] - below[0]);
        return {first + (row - (float)upper) * (second - first), 0, 0, 0};
    } else {
        const float line = fmaf(2, row, 2 * ((float)(layer * job.rows) - job.lens.band_first) + 0.5F);
        if constexpr (FOLD == 1)
            return {tex2D<float>(job.texture, hit.bin + 0.5F, line), 0, 0, 0};
        else
            return tex2D<float4>(job.texture, hit.bin + 0.5F, line);
    }
}

template <bool SINGLE> using real = std::conditional_t<SINGLE, double, float>;

/* Sums f belong to the voxels f quarter turns on from (x, y). */
template <int FOLD, bool SINGLE>
__device__ __forceinline__ void add_layers(const cone_job &job, bool banded, bool arc, real<SINGLE> x,
                                           real<SINGLE> y, real<SINGLE> z, float (&sums)[FOLD][DEPTH<FOLD>]) {
    cone_lens lens = job.lens;
    lens.arc = arc;
    for (int layer = 0; layer < job.layers; layer++) {
        float cos = job.quartets[layer].cos, sin = job.quartets[layer].sin;
#pragma unroll
        for (int turn = 0; turn < FOLD; turn++) {
            const view &own = job.views[SINGLE ? job.quartets[layer].views[0] : 0];
            const cone_hit hit = SINGLE ? cone_hit_exactly(&lens, x, y, z, own.cos, own.sin)
                                        : cone_hit_of(&lens, x, y, z, cos, sin);
            const float turned = -sin;
            sin = cos, cos = turned;
            if (banded && (cone_row_at(&lens, hit, 0) >= lens.band_end ||
                           cone_row_at(&lens, hit, DEPTH<FOLD> - 1) < lens.band_first))
                continue;
#pragma unroll
            for (int k = 0; k < DEPTH<FOLD>; k++) {
                const float row = cone_row_at(&lens, hit, k);
                const float weight = !banded || cone_band_has(&lens, row) ? hit.weight : 0;
                const float4 got = sample<FOLD, SINGLE>(job, layer, hit, row);
                const float lanes[] = {got.x, got.y, got.z, got.w};
#pragma unroll
                for (int lane = 0; lane < FOLD; lane++)
                    sums[(lane + FOLD - turn) % FOLD][k] += weight * lanes[lane];
            }
        }
    }
}

template <int FOLD, bool SINGLE>
__global__ __launch_bounds__(THREADS,
                             FOLD == 4 ? 2 : 3) void backproject(const __grid_constant__ cone_job job) {
    const slice_grid &grid = job.grid;
    const int2 place = z_order(threadIdx.x);
    int col = blockIdx.x * SIDE + place.x, row = blockIdx.y * SIDE + place.y;
    /* Four oblongs make up a square like the sails of a mill, but for an odd one's middle voxel. */
    const bool hub = FOLD == 4 && 2 * col + 1 == grid.width && row == col;
    if (FOLD == 4 ? !hub && (col >= (grid.width + 1) / 2 || row >= grid.height / 2)
                  : col >= grid.width || row >= grid.height)
        return;
    const double x = grid.x0 + col, y = grid.y0 - row;
    const int first = blockIdx.z * DEPTH<FOLD>;
    unsigned live = 0;
    for (int k = 0; k < DEPTH<FOLD>; k++)
        live |= (x * x + y * y <= cone_slice_limit(&job.cone, &grid, job.first_slice + first + k)) << k;

    float sums[FOLD][DEPTH<FOLD>] = {};
    const real<SINGLE> across = x, up = y, z = job.cone.z0 + (job.first_slice + first);
    /* The usual cases get loops without a branch, in which many fetches are under way at once. */
    if (live && (SINGLE || job.lens.band_first > 0 || job.lens.band_end < INFINITY))
        add_layers<FOLD, SINGLE>(job, true, job.lens.arc, across, up, z, sums);
    else if (live && job.lens.arc)
        add_layers<FOLD, SINGLE>(job, false, true, across, up, z, sums);
    else if (live)
        add_layers<FOLD, SINGLE>(job, false, false, across, up, z, sums);

    const float scale = job.scale / half_scale(*job.common);
#pragma unroll
    for (int f = 0; f < FOLD; f++) {
#pragma unroll
        for (int k = 0; k < DEPTH<FOLD>; k++)
            if (first + k < job.slices && (f == 0 || !hub)) {
                float *voxel = job.voxels + ((int64_t)(first + k) * grid.height + row) * grid.width + col;
                const float sum = live >> k & 1 ? scale * sums[f][k] : 0;
                if (job.adds)
                    atomicAdd(voxel, sum); /* no other thread has it, but this one need not wait for it */
                else
                    *voxel = sum;
            }
        const int turned = grid.width - 1 - col;
        col = row, row = turned;
    }
}

bool is_square_about_the_axis(const slice_grid &grid) {
    const double middle = (grid.width - 1) / 2.0;
    return grid.width == grid.height && grid.x0 == -middle && grid.y0 == middle;
}

/* Quartets are used only if they are no more than this share of the views, and so half full at least. */
constexpr int VIEWS_PER_QUARTET = 2;

template <class T, int FOLD>
bool launch_as(cone_job job, const gpu_slab &band, int layers, const backprojection &given,
               struct error *error) {
    constexpr bool SINGLE = sizeof(T) == 4;
    const int lines = LINES_PER_ROW<SINGLE> * job.rows, most = min(layers, TEXTURE_LINES / lines);

    const int side = (job.grid.width + 1) / 2;
    const dim3 blocks(divide_up(FOLD == 4 ? side : job.grid.width, SIDE),
                      divide_up(FOLD == 4 ? side : job.grid.height, SIDE),
                      divide_up(job.slices, DEPTH<FOLD>));
    job.values = (const float *)given.d_scratch;
    if (!SINGLE && !texture_make(given.d_scratch, {FOLD, true}, band.row.bins, most * lines, job.pitch_bins,
                                 given.textures, &job.texture, error))
        return false;
    for (int first = 0; first < layers; first += most, job.adds = true) {
        job.layers = min(most, layers - first);
        job.quartets = (const quartet *)given.d_table + first;
        pack_layers<T, FOLD><<<dim3(job.rows, job.layers), THREADS, 0, given.stream>>>(
            band, job.quartets, (texel<T, FOLD> *)given.d_scratch);
        backproject<FOLD, SINGLE><<<blocks, THREADS, 0, given.stream>>>(job);
    }
    TRY(cudaGetLastError());
    return true;
}

int64_t layers_bytes(const recipe &recipe, int64_t sinograms, int pitch_bins) {
    const int64_t views = range_count(recipe.settings.frames);
    return sizeof(texel<__half, 4>) * pitch_bins *
           min64(TEXTURE_LINES, divide_up(views, VIEWS_PER_QUARTET) * sinograms * LINES_PER_ROW<false>);
}

/* The band's views are repacked in layers, one for each quartet: in float32 for the ALUs to interpolate, or
 * in float16 for the texture unit. The tallies have room for one more than the band's sinograms. */
template <bool SINGLE>
bool launch(const gpu_slab &filtered, const backprojection &given, struct error *error) {
    static_assert(MAX_JOB_FRAMES * sizeof(quartet) <= KERNEL_TABLE_BYTES);
    slab &slab = *given.slab;
    const range all = given.piece.sinograms, band = given.piece.band;
    quartet *quartets = (quartet *)given.table;
    int layers = !SINGLE && is_square_about_the_axis(slab.recipe.grid)
                     ? quartets_find(&slab.views, 2 * QUARTET_BINS / slab.recipe.row.bins, quartets)
                     : slab.views.count;
    const bool folds = layers * VIEWS_PER_QUARTET <= slab.views.count;
    layers = folds ? layers : quartets_keep_apart(&slab.views, quartets);
    if (!upload_table(given, layers * sizeof(quartet), error))
        return false;

    cone_job job = {};
    job.grid = slab.recipe.grid;
    job.cone = slab.recipe.cone;
    job.lens = cone_lens_of(&slab.recipe, all, band);
    job.first_slice = (int)slab.slices.first;
    job.slices = (int)range_count(slab.slices);
    job.rows = filtered.slices;
    job.pitch_bins = filtered.pitch_bins;
    job.common = filtered.tallies + filtered.slices;
    job.scale = filtered.output_scale;
    job.adds = band.first > all.first;
    job.voxels = filtered.voxels;
    job.views = filtered.views;
    find_common<<<1, 32, 0, given.stream>>>(filtered.tallies, filtered.slices);
    return (SINGLE  ? launch_as<float, 1>
            : folds ? launch_as<__half, 4>
                    : launch_as<__half, 1>)(job, filtered, layers, given, error);
}

} // namespace

extern const cuda_kernel cone_kernel = {.info = {.name = "cone",
                                                 .interpolations = ONLY_LINEAR,
                                                 .tolerance = 5e-3,
                                                 .step = DEPTH<4>,
                                                 .most = 128,
                                                 .geometries = FOR_CONE,
                                                 .cost = 8},
                                        .format = {.lanes = 1},
                                        .scratch_bytes = layers_bytes,
                                        .launch = launch<false>};
extern const cuda_kernel cone_single_kernel = {.info = {.name = "cone-single",
                                                        .single = true,
                                                        .interpolations = ONLY_LINEAR,
                                                        .tolerance = 2e-4,
                                                        .step = DEPTH<1>,
                                                        .most = 128,
                                                        .geometries = FOR_CONE,
                                                        .cost = 40},
                                               .format = {.lanes = 1},
                                               .scratch_bytes = layers_bytes,
                                               .launch = launch<true>};
