#include "gpu/cuda/kernels/pack.cuh"

#include "gpu/cuda/kernels/block.cuh"
#include "gpu/shift.h"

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

} // namespace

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
