/* Cone-beam back-projection of an upright circle, for flat and arc detectors.
 * Computes  voxel(x, y, z) += scale * sum over views of hit.weight * filtered(hit.bin, hit.row).
 * Method    a thread makes several voxels above each other, which share all but their row. The texture unit
 *           takes as long for 8 bytes as for 2. So where views come in quartets, and a quarter turn maps
 *           the slice onto itself, a texel holds four views and a fetch updates four voxels. Other views go
 *           to poses.cu.
 *           The unit rounds its four weights to 8 bits, which would cost 6e-3 on filtered noise. A line
 *           halfway between each two rows changes no value, and halves the steps that those weights mix.
 *           Finer bins would too, but spread a warp's fetches, which costs a third of the speed.
 * Layout    a layer for each quartet.
 * Twin      reference_error(). */
#include "gpu/cuda/kernels/layers.cuh"
extern "C" {
#include "gpu/quartets.h"
}

namespace {

constexpr int FOLD = 4, DEPTH = 8, LINES_PER_ROW = 2;
/* Views make a quartet if that moves no voxel's shadow by more than this many bins. */
constexpr double QUARTET_BINS = 5e-4;
/* Quartets are used only if they are no more than this share of the views, and so half full at least. */
constexpr int VIEWS_PER_QUARTET = 2;

struct cone_job : layers_job {
    float per_source, columns_per_voxel, rows_per_voxel; /* the last two at the axis */
    const quartet *quartets;
};

__global__ void pack_layers(const gpu_slab band, const quartet *quartets, texel<__half, FOLD> *texels) {
    const int layer = blockIdx.y, row = blockIdx.x, next = min(row + 1, band.slices - 1);
    const quartet members = quartets[layer];
    const float common = half_scale(band.tallies[band.slices]);
    const float scale = common / half_scale(band.tallies[row]),
                next_scale = common / half_scale(band.tallies[next]);
    const float *__restrict__ sinogram = (const float *)(band.filtered + row * band.group_bytes);
    const float *__restrict__ next_sinogram = (const float *)(band.filtered + next * band.group_bytes);
    texels += ((int64_t)layer * band.slices + row) * LINES_PER_ROW * band.pitch_bins;
#pragma unroll 2
    for (int bin = threadIdx.x; bin < band.row.bins; bin += LAYER_THREADS) {
        texel<__half, FOLD> on, between;
#pragma unroll
        for (int i = 0; i < FOLD; i++) {
            const int64_t at = (int64_t)members.views[i] * band.pitch_bins + bin;
            const float value = members.views[i] < 0 ? 0 : scale * sinogram[at];
            on.lane[i] = value;
            between.lane[i] = members.views[i] < 0 ? 0 : (value + next_scale * next_sinogram[at]) / 2;
        }
        texels[bin] = on;
        texels[band.pitch_bins + bin] = between;
    }
}

/* Sums f belong to the voxels f quarter turns on from (x, y). */
__device__ __forceinline__ void add_layers(const cone_job &job, bool banded, bool arc, float x, float y,
                                           float z, float (&sums)[FOLD][DEPTH]) {
    lens lens = job.lens;
    lens.arc = arc;
    for (int layer = 0; layer < job.layers; layer++) {
        const float cos = job.quartets[layer].cos, sin = job.quartets[layer].sin;
        const float first_line = 2 * ((float)(layer * job.rows) - lens.band_first) + 0.5F;
        float across = x * cos + y * sin, along = y * cos - x * sin;
#pragma unroll
        for (int turn = 0; turn < FOLD; turn++) {
            const hit hit = hit_from(&lens, across * job.columns_per_voxel, z * job.rows_per_voxel,
                                     1 + along * job.per_source, 0, job.rows_per_voxel, 0);
            const float turned = -across;
            across = along, along = turned;
            if (banded && (lens_row_at(&lens, hit, 0) >= lens.band_end ||
                           lens_row_at(&lens, hit, DEPTH - 1) < lens.band_first))
                continue;
#pragma unroll
            for (int k = 0; k < DEPTH; k++) {
                const float row = lens_row_at(&lens, hit, k);
                const float weight = !banded || lens_band_has(&lens, row) ? hit.weight : 0;
                const float4 got = tex2D<float4>(job.texture, hit.bin + 0.5F, fmaf(2, row, first_line));
                const float lanes[] = {got.x, got.y, got.z, got.w};
#pragma unroll
                for (int lane = 0; lane < FOLD; lane++)
                    sums[(lane + FOLD - turn) % FOLD][k] += weight * lanes[lane];
            }
        }
    }
}

__global__ __launch_bounds__(LAYER_THREADS, 2) void backproject(const __grid_constant__ cone_job job) {
    const slice_grid &grid = job.grid;
    const int2 place = z_order(threadIdx.x);
    int col = blockIdx.x * SIDE + place.x, row = blockIdx.y * SIDE + place.y;
    /* Four oblongs make up a square like the sails of a mill, but for an odd one's middle voxel. */
    const bool hub = 2 * col + 1 == grid.width && row == col;
    if (!hub && (col >= (grid.width + 1) / 2 || row >= grid.height / 2))
        return;
    const double x = grid.x0 + col, y = grid.y0 - row;
    const int first = blockIdx.z * DEPTH;
    const unsigned live = live_slices<DEPTH>(job, first, x, y);

    float sums[FOLD][DEPTH] = {};
    const float z = (float)(job.first_z + first);
    /* The usual cases get loops without a branch, in which many fetches are under way at once. */
    if (live && is_banded(job.lens))
        add_layers(job, true, job.lens.arc, (float)x, (float)y, z, sums);
    else if (live && job.lens.arc)
        add_layers(job, false, true, (float)x, (float)y, z, sums);
    else if (live)
        add_layers(job, false, false, (float)x, (float)y, z, sums);

    const float scale = job.scale / half_scale(*job.common);
#pragma unroll
    for (int f = 0; f < FOLD; f++) {
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            if (first + k < job.slices && (f == 0 || !hub))
                store_sum(job, first + k, col, row, live >> k & 1 ? scale * sums[f][k] : 0);
        const int turned = grid.width - 1 - col;
        col = row, row = turned;
    }
}

bool is_square_about_the_axis(const slice_grid &grid) {
    const double middle = (grid.width - 1) / 2.0;
    return grid.width == grid.height && grid.x0 == -middle && grid.y0 == middle;
}

bool launch(const gpu_slab &band, const backprojection &given, struct error *error) {
    static_assert(MAX_JOB_FRAMES * sizeof(quartet) <= KERNEL_TABLE_BYTES);
    slab &slab = *given.slab;
    const struct cone &cone = slab.recipe.cone;
    const int layers =
        is_square_about_the_axis(slab.recipe.grid)
            ? quartets_find(&slab.views, 2 * QUARTET_BINS / slab.recipe.row.bins, (quartet *)given.table)
            : slab.views.count;
    if (layers * VIEWS_PER_QUARTET > slab.views.count)
        return poses_launch(band, given, error);

    cone_job job = {layers_begin(band, given), (float)(1 / cone.source),
                    (float)(cone.focal_columns / cone.source), (float)(cone.focal_rows / cone.source)};
    const int lines = LINES_PER_ROW * job.rows, most = min(layers, TEXTURE_LINES / lines);
    const int side = divide_up((job.grid.width + 1) / 2, SIDE);
    if (!upload_table(given, layers * sizeof(quartet), error) ||
        !texture_make(given.d_scratch, {FOLD, true}, band.row.bins, most * lines, job.pitch_bins,
                      given.textures, &job.texture, error))
        return false;
    for (int first = 0; first < layers; first += most, job.adds = true) {
        job.layers = min(most, layers - first);
        job.quartets = (const quartet *)given.d_table + first;
        pack_layers<<<dim3(job.rows, job.layers), LAYER_THREADS, 0, given.stream>>>(
            band, job.quartets, (texel<__half, FOLD> *)given.d_scratch);
        backproject<<<dim3(side, side, divide_up(job.slices, DEPTH)), LAYER_THREADS, 0, given.stream>>>(job);
    }
    TRY(cudaGetLastError());
    return true;
}

} // namespace

extern const cuda_kernel cone_kernel = {.info = {.name = "cone",
                                                 .interpolations = ONLY_LINEAR,
                                                 .tolerance = 5e-3,
                                                 .step = DEPTH,
                                                 .most = 128,
                                                 .geometries = FOR_CONE,
                                                 .cost = 8},
                                        .format = {.lanes = 1},
                                        .scratch_bytes = layers_bytes,
                                        .launch = launch};
extern const cuda_kernel cone_single_kernel = {.info = {.name = "cone-single",
                                                        .single = true,
                                                        .interpolations = ONLY_LINEAR,
                                                        .tolerance = 2e-4,
                                                        .step = 2 * DEPTH,
                                                        .most = 128,
                                                        .geometries = FOR_CONE,
                                                        .cost = 40},
                                               .format = {.lanes = 1},
                                               .scratch_bytes = layers_bytes,
                                               .launch = poses_launch_single};
