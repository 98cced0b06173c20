/* The filter is real, so two views go through the FFTs as the real and imaginary parts of one line. Both
 * belong to the same slice, so that rounding never carries one slice's magnitude into another.
 * Lines are numbered [group][pair of views][lane], and pass through one buffer a batch at a time. */
#include "gpu/cuda/filter.cuh"

#include "gpu/cuda/cufft.cuh"

#include "gpu/cuda/kernels/pack.cuh"
#include "gpu/shift.h"
#include "proto/plan/feldkamp.h"

namespace {

constexpr int THREADS = 256;

/* Slabs and pictures are worked on by different threads, each with a stream of its own. */
thread_local struct {
    cudaStream_t stream;
    float2 *lines;
    void *work_area;
    cufftHandle plans[32]; /* by the logarithm of their length; 0 until needed */
} fft;

__device__ inline raw_line line_of(const gpu_slab &slab, int type, int slice, int view) {
    const int64_t line = (int64_t)slice * slab.frames + slab.views[view].frame;
    const int bytes = type == PIXEL_UINT8 ? 1 : type == PIXEL_UINT16 ? 2 : 4, columns = slab.row.columns;
    return {slab.raw + line * columns * bytes,
            slab.dark ? slab.dark + slice * columns : nullptr,
            slab.gain ? slab.gain + slice * columns : nullptr,
            type,
            columns,
            slab.no_data,
            nullptr,
            0};
}

__device__ inline const float *line_of(const gpu_slab &slab, const corrected_lines &corrected, int slice,
                                       int view) {
    return corrected.values + ((int64_t)slice * slab.view_count + view) * corrected.plan.pitch;
}

/* Only for frames that hold attenuation: a logarithm has a known bound. */
__global__ void find_largest(const gpu_slab slab) {
    const raw_line line = line_of(slab, slab.pixel_type, blockIdx.y, blockIdx.x);
    float largest = 0;
    for (int column = threadIdx.x; column < line.columns; column += THREADS)
        largest = fmaxf(largest, fabsf(line_measure(&line, column)));
    note_largest(slab.tallies[blockIdx.y], largest);
}

__global__ void find_largest_corrected(const gpu_slab slab, const corrected_lines corrected) {
    const float *line = line_of(slab, corrected, blockIdx.y, blockIdx.x);
    float largest = 0;
    for (int column = threadIdx.x; column < slab.row.columns; column += THREADS)
        largest = fmaxf(largest, fabsf(line[column]));
    note_largest(slab.tallies[blockIdx.y], 2 * largest); /* a shift overshoots, but by less */
}

/* A cone's weights for the two views of a line. */
struct ray_weights {
    cone_weights rays = {};
    float2 turned = {0, 0};

    __device__ ray_weights(const gpu_slab &slab, const corrected_lines &corrected, int slice, int even,
                           int odd) {
        if (cone_diverges(&corrected.cone))
            rays =
                cone_weights_of(&corrected.cone, &slab.row, corrected.parker, corrected.first_slice + slice);
        if (corrected.parker)
            turned = {cone_turned(&corrected.cone, &slab.views[even]),
                      cone_turned(&corrected.cone, &slab.views[odd])};
    }
    __device__ float2 at(int column) const {
        const float cosine = cone_cosine(&rays, column);
        return {cosine * cone_share(&rays, turned.x, column), cosine * cone_share(&rays, turned.y, column)};
    }
};

/* Corrects, weighs and pads one line. */
template <int TYPE, bool CONE>
__global__ void load_lines(const gpu_slab slab, const corrected_lines corrected, int lanes, int first_line,
                           float2 *lines) {
    const row_layout &row = slab.row;
    const int line = first_line + blockIdx.x, pairs = (slab.view_count + 1) / 2;
    const int slice = line / lanes / pairs * lanes + line % lanes, view = line / lanes % pairs * 2;
    if (slice >= slab.slices)
        return;
    float2 *padded = lines + (int64_t)blockIdx.x * row.padded;
    const bool both = view + 1 < slab.view_count;
    const raw_line even = line_of(slab, TYPE, slice, view), odd = line_of(slab, TYPE, slice, view + both);
    const float scale = half_scale(slab.tallies[slice]);
    const float2 weight = {scale * slab.views[view].weight, both ? scale * slab.views[view + 1].weight : 0};
    const auto store = [&](int column, float2 value) {
        const float share = column_weight(&row, column);
        padded[row.pad_left + column] = {value.x * share, value.y * share};
    };

    const ray_weights rays(slab, corrected, slice, view, view + both);
    __shared__ float2 edges[2];
    unsigned repaired[2] = {0, 0};
#pragma unroll 2
    for (int column = threadIdx.x; column < row.columns; column += THREADS) {
        const float2 share = CONE ? rays.at(column) : float2{1, 1};
        const float2 value = {weight.x * share.x * line_attenuation(&even, column, &repaired[0]),
                              weight.y * share.y * line_attenuation(&odd, column, &repaired[1])};
        store(column, value);
        if (column == 0)
            edges[0] = row.zero_padding ? float2{0, 0} : value;
        if (column == row.columns - 1)
            edges[1] = row.zero_padding ? float2{0, 0} : value;
    }
    __syncthreads();
    for (int p = threadIdx.x; p < row.padded - row.columns; p += THREADS)
        store(p < row.pad_left ? p - row.pad_left : p - row.pad_left + row.columns, edges[p >= row.pad_left]);
    if (repaired[0] + repaired[1] > 0)
        atomicAdd(&slab.tallies[slice].repaired, repaired[0] + (both ? repaired[1] : 0));
}

/* Shifts, weighs and pads one line. */
__global__ void load_corrected(const gpu_slab slab, const corrected_lines corrected, int lanes,
                               int first_line, float2 *lines) {
    const int line = first_line + blockIdx.x, pairs = (slab.view_count + 1) / 2;
    const int slice = line / lanes / pairs * lanes + line % lanes, view = line / lanes % pairs * 2;
    if (slice >= slab.slices)
        return;
    const bool both = view + 1 < slab.view_count;
    const int in_scan = corrected.first_slice + slice;
    const row_layout row = row_for_slice(&slab.row, &corrected.plan, in_scan);
    const float *even = line_of(slab, corrected, slice, view),
                *odd = line_of(slab, corrected, slice, view + both);
    const shift even_shift = shift_for(&corrected.plan, in_scan, slab.shifts[view]);
    const shift odd_shift = shift_for(&corrected.plan, in_scan, slab.shifts[view + both]);
    const float scale = half_scale(slab.tallies[slice]);
    const float2 weight = {scale * slab.views[view].weight, both ? scale * slab.views[view + 1].weight : 0};
    const ray_weights rays(slab, corrected, slice, view, view + both);
    for (int p = threadIdx.x; p < row.padded; p += THREADS) {
        const float2 share = cone_diverges(&corrected.cone) ? rays.at(p - row.pad_left) : float2{1, 1};
        lines[(int64_t)blockIdx.x * row.padded + p] = {
            weight.x * share.x * padded_value(&row, even, &even_shift, p),
            weight.y * share.y * padded_value(&row, odd, &odd_shift, p)};
    }
}

template <bool CONE> auto loader_of(int type) {
    return type == PIXEL_UINT16    ? load_lines<PIXEL_UINT16, CONE>
           : type == PIXEL_FLOAT32 ? load_lines<PIXEL_FLOAT32, CONE>
           : type == PIXEL_UINT8   ? load_lines<PIXEL_UINT8, CONE>
                                   : load_lines<PIXEL_UINT32, CONE>;
}

__global__ void multiply(float4 *lines, const float2 *gains, int half_length) {
    const int i = blockIdx.x * THREADS + threadIdx.x;
    const float2 gain = gains[i & (half_length - 1)];
    const float4 waves = lines[i];
    lines[i] = {waves.x * gain.x, waves.y * gain.x, waves.z * gain.y, waves.w * gain.y};
}

bool plan_for(int length, cufftHandle *plan, struct error *error) {
    cufftHandle *known = &fft.plans[__builtin_ctz(length)];
    if (!*known) {
        size_t work_bytes;
        if (!cufft_ok(cufftCreate(plan), error))
            return false;
        if (!cufft_ok(cufftSetAutoAllocation(*plan, 0), error) ||
            !cufft_ok(cufftMakePlan1d(*plan, length, CUFFT_C2C, FFT_BATCH_BYTES / 8 / length, &work_bytes),
                      error) ||
            !cufft_ok(work_bytes <= (size_t)FFT_BATCH_BYTES ? cufftSetWorkArea(*plan, fft.work_area)
                                                            : CUFFT_ALLOC_FAILED,
                      error) ||
            !cufft_ok(cufftSetStream(*plan, fft.stream), error)) {
            cufftDestroy(*plan);
            return false;
        }
        *known = *plan;
    }
    *plan = *known;
    return true;
}

} // namespace

bool filter_open(cudaStream_t stream, struct error *error) {
    fft.stream = stream;
    TRY(cudaMalloc(&fft.lines, FFT_BATCH_BYTES));
    TRY(cudaMalloc(&fft.work_area, FFT_BATCH_BYTES));
    TRY(cudaMemsetAsync(fft.lines, 0, FFT_BATCH_BYTES, stream));
    return true;
}

void filter_close() {
    for (cufftHandle plan : fft.plans)
        if (plan)
            cufftDestroy(plan);
    cudaFree(fft.lines);
    cudaFree(fft.work_area);
    fft = {};
}

bool fft_launch(float2 *d_lines, int length, int64_t count, bool forward, struct error *error) {
    cufftHandle plan;
    if (!plan_for(length, &plan, error))
        return false;
    for (float2 *batch = d_lines; batch < d_lines + count * length; batch += FFT_BATCH_BYTES / 8)
        if (!cufft_ok(cufftExecC2C(plan, batch, batch, forward ? CUFFT_FORWARD : CUFFT_INVERSE), error))
            return false;
    return true;
}

bool convolve_launch(float2 *d_lines, int length, int count, const float *d_gains, struct error *error) {
    if (!fft_launch(d_lines, length, count, true, error))
        return false;
    multiply<<<divide_up((int64_t)count * length / 2, THREADS), THREADS, 0, fft.stream>>>(
        (float4 *)d_lines, (const float2 *)d_gains, length / 2);
    return fft_launch(d_lines, length, count, false, error);
}

bool filter_launch(const gpu_slab &slab, const corrected_lines &corrected, filtered_format format,
                   struct error *error) {
    const dim3 each_line(slab.view_count, slab.slices);
    if (corrected.values)
        find_largest_corrected<<<each_line, THREADS, 0, fft.stream>>>(slab, corrected);
    else if (!slab.gain)
        find_largest<<<each_line, THREADS, 0, fft.stream>>>(slab);

    const auto load = corrected.values                 ? load_corrected
                      : cone_diverges(&corrected.cone) ? loader_of<true>(slab.pixel_type)
                                                       : loader_of<false>(slab.pixel_type);
    const int batch = FFT_BATCH_BYTES / 8 / slab.row.padded;
    const int lines = round_up(slab.slices, format.lanes) * divide_up(slab.view_count, 2);
    /* A plan has one batch size, so the last batch also transforms stale lines, which nothing reads. */
    for (int first = 0; first < lines; first += batch) {
        const int count = min(batch, lines - first);
        load<<<count, THREADS, 0, fft.stream>>>(slab, corrected, format.lanes, first, fft.lines);
        if (!(format.spoke_parts
                  ? fft_launch(fft.lines, slab.row.padded, count, true, error)
                  : convolve_launch(fft.lines, slab.row.padded, count, slab.filter_gains, error)))
            return false;
        (format.spoke_parts ? pack_spokes_launch : pack_launch)(slab, format, first, count, fft.lines,
                                                                fft.stream);
    }
    TRY(cudaGetLastError());
    return true;
}
