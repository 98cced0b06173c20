/* The stages that pass over arrays value by value, or line by line. */
#include "gpu/cuda/filter.cuh"
#include "gpu/cuda/stages.cuh"

namespace {

constexpr int THREADS = 256, CHUNK = 8 * THREADS;
constexpr int SHARES = 128; /* blocks that share a part; sums over them are made on the host, in one order */
constexpr int ENOUGH_BLOCKS = 8192;

/* What is not finite counts as infinite. */
__global__ void find_largest(const float *__restrict__ values, int64_t slice_step, runs runs,
                             slice_tally *tallies) {
    const int64_t chunks = (runs.length + CHUNK - 1) / CHUNK;
    int largest = 0; /* positive floats order as their bits do, and NaN comes last */
    for (int64_t chunk = blockIdx.x; chunk < runs.count * chunks; chunk += gridDim.x) {
        const float *run = values + blockIdx.y * slice_step + chunk / chunks * runs.step;
        const int64_t first = chunk % chunks * CHUNK + threadIdx.x;
#pragma unroll
        for (int i = 0; i < CHUNK; i += THREADS)
            largest = max(largest, first + i < runs.length ? __float_as_int(run[first + i]) & INT32_MAX : 0);
    }
    note_largest(tallies[blockIdx.y], __int_as_float(min(largest, __float_as_int(INFINITY))));
}

__global__ void mix_values(const __grid_constant__ struct mix job) {
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < job.count; i += gridDim.x * THREADS) {
        const int64_t at = blockIdx.y * job.count + i;
        job.out[at] = mix_value(&job, blockIdx.y, at);
    }
}

__global__ void sum_products(const float *a, const float *b, int64_t count, double *shares) {
    __shared__ double sums[THREADS];
    double sum = 0;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += SHARES * THREADS)
        sum += (double)a[blockIdx.y * count + i] * b[blockIdx.y * count + i];
    sums[threadIdx.x] = sum;
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        shares[blockIdx.y * SHARES + blockIdx.x] = sums[0];
}

/* Blocks take a row of all slices before the next row, so that a voxel's neighbours are in the cache. */
template <class Job, void (*VISIT)(const Job *, int, int, int)>
__global__ void each_voxel(const __grid_constant__ Job job, int width, int first_row) {
    const int across = (width + THREADS - 1) / THREADS, col = blockIdx.x % across * THREADS + threadIdx.x;
    if (col < width)
        VISIT(&job, col, first_row + blockIdx.y, blockIdx.x / across);
}

template <class Job, void (*VISIT)(const Job *, int, int, int)>
void launch_on_voxels(const Job &job, int width, int height, int slices) {
    constexpr int MOST_ROWS = 65535;
    for (int first = 0; first < height; first += MOST_ROWS)
        each_voxel<Job, VISIT><<<dim3(divide_up(width, THREADS) * slices, min(MOST_ROWS, height - first)),
                                 THREADS, 0, gpu.compute>>>(job, width, first);
}

/* Two views of a sinogram make one line. */
struct line_pair {
    int64_t first, second;

    __device__ line_pair(const convolving &job, int64_t line) {
        const int pairs = (job.views + 1) / 2, view = line % pairs * 2;
        first = (line / pairs * job.views + view) * job.columns;
        second = view + 1 < job.views ? first + job.columns : first;
    }
};

__global__ void load_pairs(const convolving job, int64_t first_line, float2 *__restrict__ lines) {
    const line_pair pair(job, first_line + blockIdx.x);
#pragma unroll 4
    for (int p = threadIdx.x; p < job.length; p += THREADS)
        lines[(int64_t)blockIdx.x * job.length + p] = {convolving_value(&job, job.in + pair.first, p),
                                                       convolving_value(&job, job.in + pair.second, p)};
}

__global__ void store_pairs(const convolving job, int64_t first_line, const float2 *__restrict__ lines) {
    const line_pair pair(job, first_line + blockIdx.x);
#pragma unroll 4
    for (int k = threadIdx.x; k < job.columns; k += THREADS) {
        const float2 both = lines[(int64_t)blockIdx.x * job.length + k];
        const float2 before =
            job.adds ? float2{job.out[pair.first + k], job.out[pair.second + k]} : float2{0, 0};
        job.out[pair.second + k] = before.y + both.y;
        job.out[pair.first + k] = before.x + both.x;
    }
}

} // namespace

int64_t passes_scratch_bytes(const recipe &recipe) {
    return recipe.domain.has_rim ? FFT_BATCH_BYTES + 2 * MAX_COLUMNS * sizeof(float)
                                 : MAX_SLAB_SLICES * SHARES * sizeof(double);
}

bool measure_launch(const float *d_values, int slices, int64_t slice_step, runs runs, struct error *error) {
    slice_tally *d_tallies = gpu.task->d_parameters->tallies;
    TRY(cudaMemsetAsync(d_tallies, 0, slices * sizeof *d_tallies, gpu.compute));
    const dim3 blocks(min64(runs.count * divide_up(runs.length, CHUNK), ENOUGH_BLOCKS / slices), slices);
    find_largest<<<blocks, THREADS, 0, gpu.compute>>>(d_values, slice_step, runs, d_tallies);
    return true;
}

bool cuda_is_finite(const float *d_values, runs runs, bool *is_finite, struct error *error) {
    slice_tally *tally = gpu.task->pinned->tallies;
    if (!measure_launch(d_values, 1, 0, runs, error))
        return false;
    TRY(cudaMemcpyAsync(tally, gpu.task->d_parameters->tallies, sizeof *tally, cudaMemcpyDeviceToHost,
                        gpu.compute));
    const bool ok = finish_stage(true, error);
    *is_finite = tally->largest < INFINITY;
    return ok;
}

bool cuda_mix(const struct mix *job, struct error *error) {
    const dim3 blocks(min64(divide_up(job->count, THREADS), ENOUGH_BLOCKS / job->parts), job->parts);
    mix_values<<<blocks, THREADS, 0, gpu.compute>>>(*job);
    return finish_stage(true, error);
}

bool cuda_dot(const float *d_a, const float *d_b, int64_t count, int parts, double *sums,
              struct error *error) {
    static double shares[MAX_SLAB_SLICES][SHARES];
    sum_products<<<dim3(SHARES, parts), THREADS, 0, gpu.compute>>>(d_a, d_b, count, (double *)gpu.d_filtered);
    TRY(cudaMemcpyAsync(shares, gpu.d_filtered, parts * sizeof shares[0], cudaMemcpyDeviceToHost,
                        gpu.compute));
    if (!finish_stage(true, error))
        return false;
    for (int part = 0; part < parts; part++) {
        sums[part] = 0;
        for (const double share : shares[part])
            sums[part] += share;
    }
    return true;
}

bool cuda_cut_out(const cutout *job, struct error *error) {
    launch_on_voxels<cutout, cut_out_voxel>(*job, job->grid.width, job->grid.height, job->slices);
    return finish_stage(true, error);
}

bool cuda_vary(const variation *job, struct error *error) {
    launch_on_voxels<variation, vary_dual>(*job, job->width, job->height, job->slices);
    launch_on_voxels<variation, vary_voxel>(*job, job->width, job->height, job->slices);
    return finish_stage(true, error);
}

bool cuda_convolve(const convolving *job, struct error *error) {
    float2 *d_lines = (float2 *)gpu.d_filtered;
    float *d_gains = (float *)(gpu.d_filtered + FFT_BATCH_BYTES);
    const int64_t lines = job->sinograms * divide_up(job->views, 2),
                  batch = FFT_BATCH_BYTES / 8 / job->length;
    TRY(cudaMemcpyAsync(d_gains, job->gains, job->length * sizeof(float), cudaMemcpyHostToDevice,
                        gpu.compute));
    for (int64_t first = 0; first < lines; first += batch) {
        const int count = (int)min64(batch, lines - first);
        load_pairs<<<count, THREADS, 0, gpu.compute>>>(*job, first, d_lines);
        if (!convolve_launch(d_lines, job->length, count, d_gains, error))
            return false;
        store_pairs<<<count, THREADS, 0, gpu.compute>>>(*job, first, d_lines);
    }
    return finish_stage(true, error);
}

bool cuda_copy(void *to, int64_t to_step, const void *from, runs runs, struct error *error) {
    constexpr int64_t WIDEST_STEP = INT32_MAX;
    if (runs.count > 1 && max64(to_step, runs.step) <= WIDEST_STEP)
        TRY(cudaMemcpy2DAsync(to, to_step, from, runs.step, runs.length, runs.count, cudaMemcpyDefault,
                              gpu.compute));
    else
        for (int64_t run = 0; run < runs.count; run++)
            TRY(cudaMemcpyAsync((char *)to + run * to_step, (const char *)from + run * runs.step, runs.length,
                                cudaMemcpyDefault, gpu.compute));
    return finish_stage(true, error);
}
