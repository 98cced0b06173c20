/* Back-projection through any sights: poses, laminography, helices, and cones whose views are not in fours.
 * Computes  voxel(x, y, z) += scale * sum over views of hit.weight * window * filtered(hit.bin, hit.row).
 * Method    a thread makes several voxels above each other. The texture unit takes as long for 8 bytes as for
 *           2, so a texel holds a row's value and its steps to the next three. The unit interpolates along
 *           the row, and the thread between the rows. Where the sights are upright, one fetch then serves
 *           two or three voxels.
 * Layout    a layer for each view, and a line for each row.
 * Twin      reference_error(). */
#include <type_traits>

#include "gpu/cuda/kernels/layers.cuh"
extern "C" {
#include "proto/plan/helix.h"
}

namespace {

/* With more layers in a launch, blocks drift apart and share less of the cache. */
constexpr int DEPTH = 16, MOST_LAYERS = 128;
/* A step between two values may be twice as large as they are. */
constexpr float HEADROOM = 2;

/* How many voxels a fetch serves. Two need upright sights, and may lie two rows apart; three, one row. The
 * first is for precision single, and for voxels at the edge of a band. */
enum walk { WITH_CARE, ONE_BY_ONE, IN_PAIRS, IN_THREES };

/* The angles that count in some of a thread's slices, and those that count in full in all of them. */
struct stretch {
    float low, high, full_low, full_high;
};

struct poses_job : layers_job {
    struct cone cone;
    bool helical, steep;
    float fan_rad;
    const void *sights;  /* quick ones, but for precision single */
    const float *values; /* likewise in place of the texture */
    window windows[MAX_SLAB_SLICES];
    stretch stretches[MAX_SLAB_SLICES / DEPTH];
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

    /* The value this many rows further on, which lies within `reach` rows of the texel's. */
    __device__ float at(float rows = 0, int reach = 1) const {
        float value = fmaf(__saturatef(reach > 1 ? part + rows : part), steps.y, steps.x);
        value = reach > 1 ? fmaf(__saturatef(part + (rows - 1)), steps.z, value) : value;
        return reach > 2 ? fmaf(__saturatef(part + (rows - 2)), steps.w, value) : value;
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

__device__ inline turning turning_of(const poses_job &job, float turned_rad, const hit &hit) {
    return helix_turning(&job.cone, job.steep, job.fan_rad, turned_rad, hit_across(&job.lens, hit));
}

/* `windows` is null where the view counts in full. `turning` is the first voxel's. */
template <walk WALK, bool SINGLE = false>
__device__ __forceinline__ void add_layer(const poses_job &job, int layer, hit own, float (&sums)[DEPTH],
                                          const window *windows = nullptr, float turned_rad = 0,
                                          struct turning turning = {}) {
    constexpr int GROUP = WALK == IN_THREES ? 3 : WALK == IN_PAIRS ? 2 : 1;
    const lens &lens = job.lens;
    const auto weight_of = [&](const hit &at, int k) {
        return windows ? at.weight * window_weight(windows[k], true,
                                                   GROUP > 1 ? turning : turning_of(job, turned_rad, at))
                       : at.weight;
    };
    const float first_row = own.row - lens.band_first;
#pragma unroll
    for (int k = 0; k < DEPTH; k += GROUP)
        if constexpr (GROUP > 1) {
            const fetched got = fetch<false>(job, layer, own, fmaf((float)k, own.rows_per_voxel, first_row));
#pragma unroll
            for (int i = 0; i < GROUP && k + i < DEPTH; i++)
                sums[k + i] += weight_of(own, k + i) *
                               got.at((float)i * own.rows_per_voxel, GROUP == 2 && i == 1 ? 3 : i + 1);
        } else {
            const hit at = hit_further(own, (float)k);
            const float weight = weight_of(at, k);
            if (WALK != WITH_CARE || (lens_band_has(&lens, lens_row_within(&lens, at.row)) && weight != 0))
                sums[k] += weight * fetch<SINGLE>(job, layer, at, at.row - lens.band_first).at();
        }
}

template <walk WALK>
__device__ __forceinline__ void add_in_full(const poses_job &job, int layer, hit own, float (&sums)[DEPTH]) {
    if (WALK == IN_PAIRS && __all_sync(__activemask(), own.rows_per_voxel <= 1))
        add_layer<IN_THREES>(job, layer, own, sums);
    else
        add_layer<WALK>(job, layer, own, sums);
}

/* For bands, helices and precision single. */
template <walk WALK>
__device__ __forceinline__ bool add_as_needed(const poses_job &job, int layer, hit own, float turned_rad,
                                              int first, float (&sums)[DEPTH]) {
    const lens &lens = job.lens;
    const stretch &stretch = job.stretches[first / DEPTH];
    /* A ray's angle is known for all the voxels only if the sight is upright. */
    const struct turning turning = turning_of(job, turned_rad, own);
    const float angle_rad = WALK == IN_PAIRS ? turning.angle_rad : turned_rad;
    const float doubt = WALK == IN_PAIRS ? 0 : job.fan_rad;
    const bool is_full = angle_rad - doubt >= stretch.full_low && angle_rad + doubt <= stretch.full_high;
    if (angle_rad + doubt < stretch.low || angle_rad - doubt > stretch.high || (is_full && job.cone.moment))
        return false;
    bool is_inside = WALK != WITH_CARE;
    if (is_banded(lens)) { /* a row more for rounding */
        const float one = lens_row_within(&lens, own.row),
                    other = lens_row_within(&lens, hit_further(own, DEPTH - 1).row);
        const float top = fmaxf(0, fminf(one, other) - 1), bottom = fmaxf(one, other) + 1;
        if (top >= lens.band_end || bottom < lens.band_first)
            return false;
        is_inside &= top >= lens.band_first && bottom < lens.band_end;
    }
    if (!is_inside)
        add_layer<WITH_CARE, WALK == WITH_CARE>(job, layer, own, sums,
                                                is_full ? nullptr : job.windows + first, turned_rad);
    else if (is_full)
        add_in_full<WALK>(job, layer, own, sums);
    else
        add_layer<WALK>(job, layer, own, sums, job.windows + first, turned_rad, turning);
    return true;
}

/* The usual cases are PLAIN: a flat detector, one band and no helix. */
template <walk WALK, bool PLAIN>
__global__ __launch_bounds__(LAYER_THREADS,
                             PLAIN ? 3 : 4) void backproject(const __grid_constant__ poses_job job) {
    /* From global memory they would wait in line behind the fetches. */
    using own_sight = std::conditional_t<WALK == WITH_CARE, sight, quick_sight>;
    __shared__ own_sight sights[MOST_LAYERS];
    for (int i = threadIdx.x; i < job.layers; i += LAYER_THREADS)
        sights[i] = ((const own_sight *)job.sights)[i];
    __syncthreads();
    const int2 place = z_order(threadIdx.x);
    const int col = blockIdx.x * SIDE + place.x, row = blockIdx.y * SIDE + place.y,
              first = blockIdx.z * DEPTH;
    if (col >= job.grid.width || row >= job.grid.height)
        return;
    const double x = job.grid.x0 + col, y = job.grid.y0 - row;
    const unsigned live = live_slices<DEPTH>(job, first, x, y);
    lens lens = job.lens;
    lens.arc &= !PLAIN;

    float sums[DEPTH] = {};
    bool has_sums = PLAIN && live;
    for (int layer = 0; live && layer < job.layers; layer++) {
        hit own;
        if constexpr (WALK == WITH_CARE)
            own = hit_exactly(&lens, &sights[layer], x, y, job.first_z + first);
        else
            own = hit_quickly(&lens, &sights[layer], (float)x, (float)y, (float)first);
        if constexpr (PLAIN)
            add_in_full<WALK>(job, layer, own, sums);
        else
            has_sums |= add_as_needed<WALK>(job, layer, own, (float)sights[layer].turned_rad, first, sums);
    }

    const float scale = HEADROOM * job.scale / half_scale(*job.common);
#pragma unroll
    for (int k = 0; k < DEPTH; k++)
        if (first + k < job.slices && (has_sums || !job.adds))
            store_sum(job, first + k, col, row,
                      live >> k & 1 ? scale * job.windows[first + k].gain * sums[k] : 0);
}

/* Whether two voxels above each other always fall on one column, and within two rows. */
bool can_pair(const slab &slab) {
    const double reach = slab.recipe.cone.reach;
    bool can = true;
    for (const sight *own = slab.sights; own < slab.sights + slab.views.count; own++)
        can &= sight_is_upright(own) &&
               own->up[2] <= 2 * (own->depth[3] - reach * hypot(own->depth[0], own->depth[1]));
    return can;
}

auto choose_kernel(const poses_job &job, const slab &slab) {
    const bool plain = !job.helical && !job.lens.arc && !is_banded(job.lens);
    return can_pair(slab) ? (plain ? backproject<IN_PAIRS, true> : backproject<IN_PAIRS, false>)
                          : (plain ? backproject<ONE_BY_ONE, true> : backproject<ONE_BY_ONE, false>);
}

void find_windows(poses_job &job, const helix &helix) {
    for (int i = 0; i < MAX_SLAB_SLICES; i++) {
        const window own = job.windows[i] = job.helical
                                                ? helix_window(&helix, job.first_z + min(i, job.slices - 1))
                                                : window{0, INFINITY, 1, 1};
        const float reach = own.half_edges / own.per_edge, full = (own.half_edges - 1) / own.per_edge;
        stretch &all = job.stretches[i / DEPTH];
        all = i % DEPTH == 0 ? stretch{INFINITY, -INFINITY, -INFINITY, INFINITY} : all;
        all = {fminf(all.low, own.middle_rad - reach), fmaxf(all.high, own.middle_rad + reach),
               fmaxf(all.full_low, own.middle_rad - full), fminf(all.full_high, own.middle_rad + full)};
    }
}

template <bool SINGLE> bool launch(const gpu_slab &band, const backprojection &given, struct error *error) {
    using table_sight = std::conditional_t<SINGLE, sight, quick_sight>;
    static_assert(MAX_JOB_FRAMES * sizeof(table_sight) <= KERNEL_TABLE_BYTES && sizeof(poses_job) <= 4 * KIB);
    const slab &slab = *given.slab;
    const helix &helix = slab.recipe.path.helix;
    poses_job job = {layers_begin(band, given), slab.recipe.cone, recipe_is_helical(&slab.recipe),
                     helix.steep, (float)helix.fan_rad};
    job.cone.moment = given.piece.moment;
    find_windows(job, helix);
    for (int i = 0; i < slab.views.count; i++)
        if constexpr (SINGLE)
            ((sight *)given.table)[i] = slab.sights[i];
        else
            ((quick_sight *)given.table)[i] = quick_sight_of(&slab.sights[i], job.first_z);
    const int most = min(min(slab.views.count, MOST_LAYERS), layers_lines(job.rows) / job.rows);
    job.values = (const float *)given.d_scratch;
    if (!upload_table(given, slab.views.count * sizeof(table_sight), error) ||
        (!SINGLE && !texture_make(given.d_scratch, {4, true}, band.row.bins, most * job.rows, job.pitch_bins,
                                  given.textures, &job.texture, error)))
        return false;
    const auto kernel = SINGLE ? backproject<WITH_CARE, false> : choose_kernel(job, slab);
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
