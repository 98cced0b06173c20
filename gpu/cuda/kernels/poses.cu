/* Back-projection through any sights: poses, laminography, helices, and cones whose views are not in fours.
 * Computes  voxel(x, y, z) += scale * sum over views of hit.weight * window * filtered(hit.bin, hit.row).
 * Method    a thread makes several voxels above each other. The texture unit takes as long for 8 bytes as for
 *           2, so a texel holds a row's value and its steps to the next three. The unit interpolates along
 *           the row, and the thread between the rows. Where the sights are upright, one fetch then serves two
 *           voxels.
 * Layout    a layer for each view, and a line for each row.
 * Twin      reference_error(). */
#include <type_traits>

#include "gpu/cuda/kernels/layers.cuh"
extern "C" {
#include "proto/plan/helix.h"
}

namespace {

constexpr int DEPTH = 16;
/* A step between two values may be twice as large as they are. */
constexpr float HEADROOM = 2;
/* Two voxels must fall within a texel's four rows. */
constexpr double MOST_PAIRED_ROWS = 2;

/* How a thread goes through its voxels. The last is for all the rare cases, such as bands. */
enum walk { IN_PAIRS, ONE_BY_ONE, WITH_CARE };
enum weights { EVEN, WINDOWED, STEEP };

struct poses_job : layers_job {
    struct cone cone;
    bool helical, steep;
    float fan_rad;
    const void *sights;  /* quick ones, but for precision single */
    const float *values; /* likewise in place of the texture */
    window windows[MAX_SLAB_SLICES];
};

__device__ inline float row_scale(const gpu_slab &band, int row) {
    return half_scale(band.tallies[band.slices]) / half_scale(band.tallies[row]) / HEADROOM;
}

__device__ inline const float *line_of(const gpu_slab &band, int row, int view) {
    return (const float *)(band.filtered + row * band.group_bytes) + (int64_t)view * band.pitch_bins;
}

/* A thread goes down a few rows, so that it reads each about once. */
constexpr int PACKED_ROWS = 16;

__global__ void pack_steps(const gpu_slab band, int first_view, texel<__half, 4> *__restrict__ texels) {
    const int bin = blockIdx.x * LAYER_THREADS + threadIdx.x, first = blockIdx.y * PACKED_ROWS;
    __shared__ float scales[PACKED_ROWS + 3];
    if (threadIdx.x < PACKED_ROWS + 3)
        scales[threadIdx.x] = row_scale(band, min(first + (int)threadIdx.x, band.slices - 1));
    __syncthreads();
    if (bin >= band.row.bins)
        return;
    float values[PACKED_ROWS + 3];
#pragma unroll
    for (int i = 0; i < PACKED_ROWS + 3; i++)
        values[i] = scales[i] * line_of(band, min(first + i, band.slices - 1), first_view + blockIdx.z)[bin];
    texels += ((int64_t)blockIdx.z * band.slices + first) * band.pitch_bins + bin;
#pragma unroll
    for (int i = 0; i < PACKED_ROWS; i++)
        if (first + i < band.slices)
            texels[i * band.pitch_bins] = {{(__half)values[i], (__half)(values[i + 1] - values[i]),
                                            (__half)(values[i + 2] - values[i + 1]),
                                            (__half)(values[i + 3] - values[i + 2])}};
}

__global__ void pack_values(const gpu_slab band, int first_view, float *values) {
    const int row = blockIdx.x;
    const float scale = row_scale(band, row), *line = line_of(band, row, first_view + blockIdx.y);
    values += ((int64_t)blockIdx.y * band.slices + row) * band.pitch_bins;
    for (int bin = threadIdx.x; bin < band.row.bins; bin += LAYER_THREADS)
        values[bin] = scale * line[bin];
}

/* A texel, and how far below its row a place lies. */
struct fetched {
    float4 steps;
    float part;

    __device__ float first() const { return fmaf(__saturatef(part), steps.y, steps.x); }
    __device__ float after(float rows) const {
        const float at = part + rows;
        return fmaf(__saturatef(at - 2), steps.w,
                    fmaf(__saturatef(at - 1), steps.z, fmaf(__saturatef(at), steps.y, steps.x)));
    }
};

/* `row` counts in the band. Beyond its ends, the first and the last stand in. */
template <bool SINGLE>
__device__ inline fetched fetch(const poses_job &job, int layer, const hit &hit, float row) {
    const whole_part upper(fminf(fmaxf(row, 0), (float)(job.rows - 1)));
    const float part = row - upper.as_float();
    if constexpr (SINGLE) {
        const int left = (int)floorf(hit.bin), bin = min(max(hit.first_bin + left, 0), job.pitch_bins - 2);
        const float *at = job.values + ((int64_t)layer * job.rows + upper.as_int()) * job.pitch_bins + bin;
        const float *below = upper.as_int() + 1 < job.rows ? at + job.pitch_bins : at,
                    right = hit.bin - (float)left;
        const float first = at[0] + right * (at[1] - at[0]),
                    second = below[0] + right * (below[1] - below[0]);
        return {{first, second - first, 0, 0}, part};
    } else {
        return {
            tex2D<float4>(job.texture, hit.bin + 0.5F, upper.as_float() + ((float)(layer * job.rows) + 0.5F)),
            part};
    }
}

template <walk WALK, weights WEIGHTS, bool SINGLE>
__device__ __forceinline__ void add_layer(const poses_job &job, const lens &lens, int layer, hit own,
                                          float turned_rad, const window *windows, float (&sums)[DEPTH]) {
    const bool steep = WALK == WITH_CARE ? job.steep : WEIGHTS == STEEP;
    const auto weight_of = [&](const hit &at, int k) {
        if (WALK == WITH_CARE ? !job.helical : WEIGHTS == EVEN)
            return at.weight;
        return at.weight *
               window_weight(windows[k], steep,
                             helix_turning(&job.cone, steep, job.fan_rad, turned_rad, hit_across(&lens, at)));
    };
#pragma unroll
    for (int k = 0; k < DEPTH; k += WALK == IN_PAIRS ? 2 : 1)
        if constexpr (WALK == IN_PAIRS) {
            const fetched got = fetch<false>(job, layer, own, fmaf((float)k, own.rows_per_voxel, own.row));
            sums[k] = fmaf(weight_of(own, k), got.first(), sums[k]);
            sums[k + 1] = fmaf(weight_of(own, k + 1), got.after(own.rows_per_voxel), sums[k + 1]);
        } else if constexpr (WALK == ONE_BY_ONE) {
            const hit at = hit_further(own, (float)k);
            sums[k] = fmaf(weight_of(at, k), fetch<false>(job, layer, at, at.row).first(), sums[k]);
        } else {
            const hit at = hit_further(own, (float)k);
            const float row = lens_row_within(&lens, at.row), weight = weight_of(at, k);
            if (lens_band_has(&lens, row) && weight != 0)
                sums[k] = fmaf(weight, fetch<SINGLE>(job, layer, at, row - lens.band_first).first(), sums[k]);
        }
}

template <walk WALK, weights WEIGHTS, bool ARC, bool SINGLE>
__global__ __launch_bounds__(LAYER_THREADS, 3) void backproject(const __grid_constant__ poses_job job) {
    const int2 place = z_order(threadIdx.x);
    const int col = blockIdx.x * SIDE + place.x, row = blockIdx.y * SIDE + place.y,
              first = blockIdx.z * DEPTH;
    if (col >= job.grid.width || row >= job.grid.height)
        return;
    const double x = job.grid.x0 + col, y = job.grid.y0 - row;
    const unsigned live = live_slices<DEPTH>(job, first, x, y);
    const window *windows = job.windows + first;
    lens lens = job.lens;
    lens.arc = WALK == WITH_CARE ? lens.arc : ARC;

    /* A helix's other views have no weight in these slices. */
    float low = job.helical ? INFINITY : -INFINITY, high = -low;
    for (int k = 0; (WEIGHTS != EVEN || WALK == WITH_CARE) && k < DEPTH; k++) {
        const float reach = windows[k].half_edges / windows[k].per_edge + job.fan_rad;
        low = fminf(low, windows[k].middle_rad - reach);
        high = fmaxf(high, windows[k].middle_rad + reach);
    }

    float sums[DEPTH] = {};
    for (int layer = 0; live && layer < job.layers; layer++) {
        const auto &own = ((const std::conditional_t<SINGLE, sight, quick_sight> *)job.sights)[layer];
        const float turned_rad = (float)own.turned_rad;
        if ((WEIGHTS != EVEN || WALK == WITH_CARE) && (turned_rad < low || turned_rad > high))
            continue;
        hit hit;
        if constexpr (SINGLE)
            hit = hit_exactly(&lens, &own, x, y, job.first_z + first);
        else
            hit = hit_quickly(&lens, &own, (float)x, (float)y, (float)first);
        add_layer<WALK, WEIGHTS, SINGLE>(job, lens, layer, hit, turned_rad, windows, sums);
    }

    const float scale = HEADROOM * job.scale / half_scale(*job.common);
#pragma unroll
    for (int k = 0; k < DEPTH; k++)
        if (first + k < job.slices)
            store_sum(job, first + k, col, row, live >> k & 1 ? scale * windows[k].gain * sums[k] : 0);
}

/* Whether two voxels above each other always fall on one column, and on near rows. */
bool can_pair(const slab &slab) {
    const double reach = slab.recipe.cone.reach;
    bool can = true;
    for (const sight *own = slab.sights; own < slab.sights + slab.views.count; own++)
        can &= sight_is_upright(own) && own->up[2] > 0 &&
               own->up[2] <= MOST_PAIRED_ROWS * (own->depth[3] - reach * hypot(own->depth[0], own->depth[1]));
    return can;
}

template <walk WALK, bool ARC> auto kernel_for(const poses_job &job) {
    return job.steep     ? backproject<WALK, STEEP, ARC, false>
           : job.helical ? backproject<WALK, WINDOWED, ARC, false>
                         : backproject<WALK, EVEN, ARC, false>;
}

template <bool SINGLE> auto choose_kernel(const poses_job &job, const slab &slab) {
    const bool pairs = can_pair(slab);
    if (SINGLE || is_banded(job.lens) || (!pairs && (job.lens.arc || job.steep)))
        return backproject<WITH_CARE, EVEN, false, SINGLE>;
    if (!pairs)
        return job.helical ? backproject<ONE_BY_ONE, WINDOWED, false, false>
                           : backproject<ONE_BY_ONE, EVEN, false, false>;
    return job.lens.arc ? kernel_for<IN_PAIRS, true>(job) : kernel_for<IN_PAIRS, false>(job);
}

template <bool SINGLE> bool launch(const gpu_slab &band, const backprojection &given, struct error *error) {
    using table_sight = std::conditional_t<SINGLE, sight, quick_sight>;
    static_assert(MAX_JOB_FRAMES * sizeof(table_sight) <= KERNEL_TABLE_BYTES && sizeof(poses_job) <= 4 * KIB);
    const slab &slab = *given.slab;
    const helix &helix = slab.recipe.path.helix;
    poses_job job = {layers_begin(band, given), slab.recipe.cone, recipe_is_helical(&slab.recipe),
                     helix.steep, (float)helix.fan_rad};
    job.cone.moment = given.piece.moment;
    for (int i = 0; i < MAX_SLAB_SLICES; i++)
        job.windows[i] =
            job.helical ? helix_window(&helix, job.first_z + min(i, job.slices - 1)) : window{0, 0, 1, 1};
    for (int i = 0; i < slab.views.count; i++)
        if constexpr (SINGLE)
            ((sight *)given.table)[i] = slab.sights[i];
        else
            ((quick_sight *)given.table)[i] = quick_sight_of(&slab.sights[i], job.first_z);
    const int most = min(slab.views.count, TEXTURE_LINES / job.rows);
    job.values = (const float *)given.d_scratch;
    if (!upload_table(given, slab.views.count * sizeof(table_sight), error) ||
        (!SINGLE && !texture_make(given.d_scratch, {4, true}, band.row.bins, most * job.rows, job.pitch_bins,
                                  given.textures, &job.texture, error)))
        return false;
    const auto kernel = choose_kernel<SINGLE>(job, slab);
    const dim3 blocks = blocks_over(job.grid, SIDE, divide_up(job.slices, DEPTH));
    for (int first = 0; first < slab.views.count; first += most, job.adds = true) {
        job.layers = min(most, slab.views.count - first);
        job.sights = (const table_sight *)given.d_table + first;
        if (SINGLE)
            pack_values<<<dim3(job.rows, job.layers), LAYER_THREADS, 0, given.stream>>>(
                band, first, (float *)given.d_scratch);
        else
            pack_steps<<<dim3(divide_up(band.row.bins, LAYER_THREADS), divide_up(job.rows, PACKED_ROWS),
                              job.layers),
                         LAYER_THREADS, 0, given.stream>>>(band, first, (texel<__half, 4> *)given.d_scratch);
        kernel<<<blocks, LAYER_THREADS, 0, given.stream>>>(job);
    }
    TRY(cudaGetLastError());
    return true;
}

} // namespace

bool poses_launch(const gpu_slab &band, const backprojection &given, struct error *error) {
    return launch<false>(band, given, error);
}

bool poses_launch_single(const gpu_slab &band, const backprojection &given, struct error *error) {
    return launch<true>(band, given, error);
}

extern const cuda_kernel poses_kernel = {.info = {.name = "poses",
                                                  .interpolations = ONLY_LINEAR,
                                                  .tolerance = 5e-3,
                                                  .step = DEPTH,
                                                  .most = 128,
                                                  .geometries = FOR_FREE,
                                                  .cost = 18},
                                         .format = {.lanes = 1},
                                         .scratch_bytes = layers_bytes,
                                         .launch = poses_launch};
extern const cuda_kernel poses_single_kernel = {.info = {.name = "poses-single",
                                                         .single = true,
                                                         .interpolations = ONLY_LINEAR,
                                                         .tolerance = 2e-4,
                                                         .step = DEPTH,
                                                         .most = 128,
                                                         .geometries = FOR_FREE,
                                                         .cost = 40},
                                                .format = {.lanes = 1},
                                                .scratch_bytes = layers_bytes,
                                                .launch = poses_launch_single};
