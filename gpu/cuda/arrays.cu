/* The stages on arrays. Each has finished when it returns. They take the filtered views' room for scratch. */
#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/filter.cuh"
#include "gpu/cuda/kernels/joseph.cuh"
#include "gpu/cuda/kernels/pack.cuh"
#include "gpu/cuda/stages.cuh"
extern "C" {
#include "gpu/shift.h"
}

namespace {

constexpr int THREADS = 256;
constexpr int PARTS = 128; /* blocks that share a slice; sums over them are made on the host, in one order */
constexpr int64_t SUMS_BYTES = MAX_SLAB_SLICES * PARTS * sizeof(double);

/* Ends every call. */
bool wait(bool queued, struct error *error) {
    const cudaError_t launched = cudaGetLastError(), ran = cudaStreamSynchronize(gpu.compute);
    textures_destroy(&gpu.task->textures);
    report_progress();
    return cuda_ok(launched, "a launch", error) && cuda_ok(ran, "an iteration", error) && queued;
}

__global__ void shift_lines(const gpu_slab slab, const corrected_lines corrected, float *lines) {
    const int view = blockIdx.x, slice = blockIdx.y, columns = corrected.plan.columns;
    const int64_t line = (int64_t)slice * slab.view_count + view;
    const shift by = shift_for(&corrected.plan, corrected.first_slice + slice, slab.shifts[view]);
    for (int k = threadIdx.x; k < columns; k += THREADS)
        lines[line * columns + k] = shifted_value(corrected.values + line * corrected.plan.pitch, columns,
                                                  slab.row.zero_padding, &by, k);
}

__global__ void find_largest(const float *values, int64_t count, slice_tally *tallies) {
    float largest = 0;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += PARTS * THREADS)
        largest = fmaxf(largest, fabsf(values[blockIdx.y * count + i]));
    note_largest(tallies[blockIdx.y], largest);
}

/* Iterations shrink the residuals, so each call scales its input into float16's range anew. */
bool measure(const float *d_values, int64_t count, struct error *error) {
    TRY(cudaMemsetAsync(gpu.band.tallies, 0, gpu.band.slices * sizeof(slice_tally), gpu.compute));
    find_largest<<<dim3(PARTS, gpu.band.slices), THREADS, 0, gpu.compute>>>(d_values, count,
                                                                            gpu.band.tallies);
    return true;
}

__global__ void mix_values(const __grid_constant__ struct mix job) {
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < job.count; i += PARTS * THREADS) {
        const int64_t at = blockIdx.y * job.count + i;
        job.out[at] = mix_value(&job, blockIdx.y, at);
    }
}

__global__ void sum_products(const float *a, const float *b, int64_t count, double *parts) {
    __shared__ double sums[THREADS];
    double sum = 0;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += PARTS * THREADS)
        sum += (double)a[blockIdx.y * count + i] * b[blockIdx.y * count + i];
    sums[threadIdx.x] = sum;
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        parts[blockIdx.y * PARTS + blockIdx.x] = sums[0];
}

} // namespace

int64_t arrays_scratch_bytes(const recipe &recipe) {
    return max64(joseph_bytes(recipe.grid.width, recipe.grid.height), SUMS_BYTES);
}

bool cuda_correct(slab *slab, float *d_sinograms, struct error *error) {
    slab->corrects = true;
    if (!upload_band(*slab, error) ||
        !correct_launch(*slab, gpu.band, gpu.d_filtered, work_bytes_from(gpu.d_filtered), gpu.compute, error))
        return false;
    shift_lines<<<dim3(gpu.band.view_count, gpu.band.slices), THREADS, 0, gpu.compute>>>(
        gpu.band, corrected_lines_of(*slab, gpu.d_filtered), d_sinograms);
    slice_tally tallies[MAX_SLAB_SLICES];
    TRY(cudaMemcpyAsync(tallies, gpu.band.tallies, gpu.band.slices * sizeof *tallies, cudaMemcpyDeviceToHost,
                        gpu.compute));
    if (!wait(true, error))
        return false;
    for (int i = 0; i < gpu.band.slices; i++)
        slab->repaired[i] = tallies[i].repaired;
    return true;
}

bool cuda_load(slab *slab, const piece *, const float *d_sinograms, struct error *error) {
    if (!measure(d_sinograms, (int64_t)gpu.band.view_count * gpu.band.row.columns, error))
        return false;
    pack_unfiltered_launch(gpu.band, cuda_kernels[slab->kernel]->format, d_sinograms, gpu.compute);
    return wait(true, error);
}

bool cuda_project(const slab *slab, const float *d_volumes, float *d_sinograms, struct error *error) {
    const rays rays = rays_of(slab);
    const joseph_job job = {&rays,           slab->recipe.settings.precision == PRECISION_SINGLE,
                            gpu.band.slices, gpu.band.tallies,
                            d_volumes,       d_sinograms,
                            gpu.d_filtered};
    return wait(measure(d_volumes, recipe_slice_voxels(&slab->recipe), error) &&
                    joseph_launch(job, gpu.compute, error),
                error);
}

bool cuda_mask(const slab *slab, float *d_volumes, struct error *error) {
    return wait(convert_launch(*slab, nullptr, PIXEL_FLOAT32, d_volumes, error), error);
}

bool cuda_mix(const struct mix *job, struct error *error) {
    mix_values<<<dim3(PARTS, job->slices), THREADS, 0, gpu.compute>>>(*job);
    return wait(true, error);
}

bool cuda_dot(const float *d_a, const float *d_b, int64_t count, int slices, double *sums,
              struct error *error) {
    static double parts[MAX_SLAB_SLICES][PARTS];
    sum_products<<<dim3(PARTS, slices), THREADS, 0, gpu.compute>>>(d_a, d_b, count, (double *)gpu.d_filtered);
    TRY(cudaMemcpyAsync(parts, gpu.d_filtered, slices * sizeof parts[0], cudaMemcpyDeviceToHost,
                        gpu.compute));
    if (!wait(true, error))
        return false;
    for (int slice = 0; slice < slices; slice++) {
        sums[slice] = 0;
        for (const double part : parts[slice])
            sums[slice] += part;
    }
    return true;
}
