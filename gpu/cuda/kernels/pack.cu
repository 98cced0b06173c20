#include "gpu/cuda/kernels/pack.cuh"

#include "gpu/cuda/kernels/block.cuh"
extern "C" {
#include "gpu/fourier/gridding.h"
#include "gpu/shift.h"
}

namespace {

constexpr int THREADS = 256;

/* Interleaves the lanes of one pair of views. */
template <class T, int LANES> __global__ void pack(const gpu_slab slab, int first_line, const float2 *lines) {
    const int item = first_line / LANES + blockIdx.x, pairs = (slab.view_count + 1) / 2;
    const int group = item / pairs, view = item % pairs * 2, bin = blockIdx.y * THREADS + threadIdx.x;
    if (bin >= slab.row.bins)
        return;
    texel<T, LANES> even, odd;
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t at = ((int64_t)blockIdx.x * LANES + lane) * slab.row.padded + slab.row.first_bin + bin;
        const float2 value = group * LANES + lane < slab.slices ? lines[at] : float2{0, 0};
        even.lane[lane] = (T)value.x;
        odd.lane[lane] = (T)value.y;
    }
    auto *out =
        (texel<T, LANES> *)(slab.filtered + group * slab.group_bytes) + (int64_t)view * slab.pitch_bins + bin;
    out[0] = even;
    if (view + 1 < slab.view_count)
        out[slab.pitch_bins] = odd;
}

template <class T, int LANES> __global__ void pack_unfiltered(const gpu_slab slab, const float *sinograms) {
    const int view = blockIdx.x, group = blockIdx.y;
    auto *out =
        (texel<T, LANES> *)(slab.filtered + group * slab.group_bytes) + (int64_t)view * slab.pitch_bins;
    float scales[LANES];
    for (int lane = 0; lane < LANES; lane++)
        scales[lane] =
            group * LANES + lane < slab.slices ? half_scale(slab.tallies[group * LANES + lane]) : 0;
    for (int bin = threadIdx.x; bin < slab.row.bins; bin += THREADS) {
        texel<T, LANES> made;
        for (int lane = 0; lane < LANES; lane++) {
            const int64_t line = (int64_t)min(group * LANES + lane, slab.slices - 1) * slab.view_count + view;
            made.lane[lane] =
                (T)(scales[lane] * unfiltered_bin(&slab.row, sinograms + line * slab.row.columns, bin));
        }
        out[bin] = made;
    }
}

/* Takes the two views of a line apart, and turns each to its spoke. */
template <int PARTS>
__global__ void pack_spokes(const gpu_slab slab, int first_line, const float2 *__restrict__ lines) {
    constexpr int LANES = GRIDDING_LANES;
    const int item = first_line / LANES + blockIdx.y, pairs = (slab.view_count + 1) / 2,
              padded = slab.row.padded;
    const int group = item / pairs, first_view = item % pairs * 2, k = blockIdx.x * THREADS + threadIdx.x;
    if (k > padded / 2)
        return;
    float2 waves[2][LANES];
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        const float2 *line = lines + ((int64_t)blockIdx.y * LANES + lane) * padded;
        const bool is_slice = group * LANES + lane < slab.slices;
        const float2 a = is_slice ? line[k] : float2{0, 0},
                     b = is_slice ? line[k ? padded - k : 0] : float2{0, 0};
        waves[0][lane] = {a.x + b.x, a.y - b.y};
        waves[1][lane] = {a.y + b.y, b.x - a.x};
    }
    const float gain =
        0.5F * (slab.filter_gains ? slab.filter_gains[k] : 1.0F / padded) * gridding_share(k, padded);
#pragma unroll
    for (int odd = 0; odd < 2; odd++) {
        if (first_view + odd == slab.view_count)
            return;
        const view own = slab.views[first_view + odd];
        const double turns = k * gridding_turns(&slab.grid, &slab.row, &own);
        float sine, cosine;
        sincospif(2 * (float)(turns - rint(turns)), &sine, &cosine);
        texel<__half, LANES> made[PARTS][2];
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            const float2 wave = waves[odd][lane];
            const float values[] = {gain * (wave.x * cosine - wave.y * sine),
                                    (own.cos < 0 ? -gain : gain) * (wave.x * sine + wave.y * cosine)};
            for (int i = 0; i < 2; i++) {
                made[0][i].lane[lane] = __float2half(values[i]);
                if (PARTS == 2)
                    made[PARTS - 1][i].lane[lane] =
                        __float2half(REST_SCALE * (values[i] - __half2float(made[0][i].lane[lane])));
            }
        }
        for (int part = 0; part < PARTS; part++) {
            const int64_t sample =
                ((int64_t)part * slab.view_count + first_view + odd) * (padded / 2 + 1) + k;
            for (int i = 0; i < 2; i++)
                ((texel<__half, LANES> *)(slab.filtered + group * slab.group_bytes))[2 * sample + i] =
                    made[part][i];
        }
    }
}

} // namespace

void pack_spokes_launch(const gpu_slab &slab, filtered_format format, int first_line, int count,
                        const float2 *d_lines, cudaStream_t stream) {
    const dim3 blocks(divide_up(slab.row.padded / 2 + 1, THREADS), count / GRIDDING_LANES);
    (format.spoke_parts == 2 ? pack_spokes<2>
                             : pack_spokes<1>)<<<blocks, THREADS, 0, stream>>>(slab, first_line, d_lines);
}

void pack_launch(const gpu_slab &slab, filtered_format format, int first_line, int count,
                 const float2 *d_lines, cudaStream_t stream) {
    const auto kernel = format.half ? (format.lanes == 8 ? pack<__half, 8> : pack<__half, 4>)
                                    : (format.lanes == 2 ? pack<float, 2> : pack<float, 1>);
    kernel<<<dim3(count / format.lanes, divide_up(slab.row.bins, THREADS)), THREADS, 0, stream>>>(
        slab, first_line, d_lines);
}

void pack_unfiltered_launch(const gpu_slab &slab, filtered_format format, const float *d_sinograms,
                            cudaStream_t stream) {
    const auto kernel = format.half
                            ? (format.lanes == 8 ? pack_unfiltered<__half, 8> : pack_unfiltered<__half, 4>)
                            : (format.lanes == 2 ? pack_unfiltered<float, 2> : pack_unfiltered<float, 1>);
    kernel<<<dim3(slab.view_count, divide_up(slab.slices, format.lanes)), THREADS, 0, stream>>>(slab,
                                                                                                d_sinograms);
}
