#include "gpu/cuda/correct.cuh"

#include "gpu/cuda/filter.cuh"

extern "C" {
#include "gpu/shift.h"
#include "gpu/steps/sinograms.h"
}

namespace {

constexpr int THREADS = 256, SORT_THREADS = 256;
/* More makes the pieces larger, but no faster. */
constexpr int64_t MOST_SCRATCH_BYTES = 2 * GIB;

thread_local cudaStream_t steps_stream;

} // namespace

#define LANES 1
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif
#define VIEW_LANES 2
#define SPECTRUM_SKEW 0
#define TRANSFORM_BYTES FFT_BATCH_BYTES
#define SHORT_SORT 4096

#define STEP(name, type)                                                                                     \
    static __device__ __forceinline__ void name##_item(const type *job, int x, int y, int z);                \
    static __global__ void __launch_bounds__(THREADS)                                                        \
        name##_kernel(const __grid_constant__ type job, int nx) {                                            \
        const int x = blockIdx.x * THREADS + threadIdx.x;                                                    \
        if (x < nx)                                                                                          \
            name##_item(&job, x, blockIdx.y, blockIdx.z);                                                    \
    }                                                                                                        \
    static void name(const type *job, int nx, int ny, int nz) {                                              \
        if (nx > 0)                                                                                          \
            name##_kernel<<<dim3(divide_up(nx, THREADS), ny, nz), THREADS, 0, steps_stream>>>(*job, nx);     \
    }                                                                                                        \
    static __device__ __forceinline__ void name##_item(const type *job, [[maybe_unused]] int x,              \
                                                       [[maybe_unused]] int y, [[maybe_unused]] int z)

#include "gpu/steps/chain.h"

EVERYWHERE float lesser(float a, float b) {
    return fminf(a, b);
}

EVERYWHERE float greater(float a, float b) {
    return fmaxf(a, b);
}

EVERYWHERE void add_to_count([[maybe_unused]] unsigned *count, [[maybe_unused]] unsigned more) {
#ifdef __CUDA_ARCH__
    atomicAdd(count, more);
#endif
}

EVERYWHERE int frequency_at(int position, int) {
    return position;
}

static bool transform_lines(float *lines, int length, int64_t count, bool forward, struct error *error) {
    return fft_launch((float2 *)lines, length, count, forward, error);
}

namespace {

/* Keeps the keys that a warp takes together in different banks of shared memory. */
__host__ __device__ constexpr int skewed(int index) {
    return index + index / 16;
}

/* STAGES stages of a bitonic merge, from `distance` down, on keys that a thread holds in registers. Runs of
 * `run` keys rise and fall in turn. */
template <int STAGES, bool SHARED> __device__ void merge(uint64_t *keys, int count, int run, int distance) {
    constexpr int HELD = 1 << STAGES;
    const int gap = distance >> (STAGES - 1);
    for (int item = threadIdx.x; item < count / HELD; item += SORT_THREADS) {
        const int first = (item & ~(gap - 1)) * HELD + (item & (gap - 1));
        const auto place = [&](int i) { return SHARED ? skewed(first + i * gap) : first + i * gap; };
        const bool falls = first & run;
        uint64_t held[HELD];
#pragma unroll
        for (int i = 0; i < HELD; i++)
            held[i] = keys[place(i)];
#pragma unroll
        for (int apart = HELD / 2; apart > 0; apart /= 2)
#pragma unroll
            for (int i = 0; i < HELD; i++)
                if (!(i & apart)) {
                    const uint64_t a = held[i], b = held[i | apart];
                    const bool swaps = (a > b) != falls;
                    held[i] = swaps ? b : a;
                    held[i | apart] = swaps ? a : b;
                }
#pragma unroll
        for (int i = 0; i < HELD; i++)
            keys[place(i)] = held[i];
    }
    __syncthreads();
}

/* A block sorts one line, filled up to `count`, a power of two. */
template <bool SHARED>
__global__ void __launch_bounds__(SORT_THREADS) sort_line(const sorting job, int count) {
    extern __shared__ uint64_t shared_keys[];
    const int y = blockIdx.x, z = blockIdx.y;
    uint64_t *keys = SHARED ? shared_keys : job.keys + ((int64_t)z * job.lines + y) * count;
    const float *in = job.in + y * job.y_stride + z * job.z_stride;
    for (int i = threadIdx.x; i < count; i += SORT_THREADS)
        keys[SHARED ? skewed(i) : i] = i < job.length ? sort_key(in[i * job.stride], i) : ~UINT64_C(0);
    __syncthreads();
    for (int run = 2; run <= count; run *= 2) {
        int distance = run / 2;
        for (; distance >= 4; distance /= 8)
            merge<3, SHARED>(keys, count, run, distance);
        if (distance == 2)
            merge<2, SHARED>(keys, count, run, distance);
        else if (distance == 1)
            merge<1, SHARED>(keys, count, run, distance);
    }
    for (int rank = threadIdx.x; rank < job.length; rank += SORT_THREADS)
        store_sorted(&job, y, z, rank, keys[SHARED ? skewed(rank) : rank]);
}

int64_t values_bytes(const sinograms &of) {
    return round_up(4 * (int64_t)of.slices * of.view_count * of.plan.pitch, 512);
}

} // namespace

static bool sort_lines(const sorting *job, int depth, struct error *) {
    const int count = power_of_two_from(job->length);
    const dim3 blocks(job->lines, depth);
    if (job->length <= SHORT_SORT)
        sort_line<true><<<blocks, SORT_THREADS, 8 * skewed(count), steps_stream>>>(*job, count);
    else
        sort_line<false><<<blocks, SORT_THREADS, 0, steps_stream>>>(*job, count);
    return true;
}

int64_t correct_least_bytes(const recipe &recipe, int64_t slices) {
    sinograms of = {};
    of.plan = recipe.corrections;
    of.first_slice = (int)corrections_widest_run(&of.plan, slices).first;
    of.slices = (int)slices;
    of.view_count = (int)recipe_slab_frames(&recipe);
    of.raw.columns = (int)range_count(recipe.settings.columns);
    return values_bytes(of) + least_scratch_bytes(&of);
}

bool correct_launch(const slab &slab, const gpu_slab &on_gpu, char *d_work, int64_t work_bytes,
                    cudaStream_t stream, struct error *error) {
    sinograms of = {};
    of.plan = slab.recipe.corrections;
    of.first_slice = (int)slab.slices.first;
    of.slices = on_gpu.slices;
    of.view_count = on_gpu.view_count;
    of.views = on_gpu.views;
    of.shifts = on_gpu.shifts;
    of.values = (float *)d_work;
    of.repaired = &on_gpu.tallies->repaired;
    of.repaired_stride = sizeof(slice_tally) / sizeof(unsigned);
    of.raw = slab_raw_rows(&slab);
    of.raw.pixels = on_gpu.raw;
    of.raw.origin = (int)slab.rows.first;
    of.raw.places = (int)range_count(slab.rows);
    of.raw.row_bytes = (int64_t)on_gpu.frames * of.raw.scan_columns * of.raw.pixel_bytes;
    of.raw.dark = on_gpu.dark;
    of.raw.gain = on_gpu.gain;
    of.raw.drift = slab.drift ? on_gpu.dark + (slab.drift - slab.dark) : nullptr;

    const int64_t least = least_scratch_bytes(&of), spare = work_bytes - values_bytes(of);
    if (spare < least)
        return fail(error, STATUS_NO_MEMORY, "the corrections do not fit the GPU's memory: raise gpu_memory");
    steps_stream = stream;
    if (!run_corrections(&of, d_work + values_bytes(of),
                         clamp64(kept_scratch_bytes(&of) + MOST_SCRATCH_BYTES, least, spare), error))
        return false;
    TRY(cudaGetLastError());
    return true;
}
