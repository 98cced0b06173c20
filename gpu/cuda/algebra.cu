/* The work space holds the solver's arrays, and after them what one call needs while it lasts. */
#include "gpu/cuda/algebra.cuh"

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/filter.cuh"
#include "gpu/cuda/kernels/joseph.cuh"
#include "gpu/cuda/kernels/pack.cuh"
#include "gpu/cuda/kernels/table.cuh"

extern "C" {
#include "gpu/methods/method.h"
#include "gpu/shift.h"
}

namespace {

constexpr int THREADS = 256, ALIGNMENT = 512;
constexpr int PARTS = 128; /* blocks that share a slice; sums over them are made on the host, in one order */
constexpr int64_t SUMS_BYTES = MAX_SLAB_SLICES * PARTS * sizeof(double);

lent_gpu gpu;
char *d_scratch;
texture_list textures;

/* Ends every call. */
bool wait(bool queued, struct error *error) {
    const cudaError_t launched = cudaGetLastError(), ran = cudaStreamSynchronize(gpu.stream);
    textures_destroy(&textures);
    report_progress();
    return cuda_ok(launched, "a launch", error) && cuda_ok(ran, "an iteration", error) && queued;
}

__global__ void shift_lines(const gpu_slab slab, const corrected_lines corrected, float *lines) {
    const int view = blockIdx.x, slice = blockIdx.y, columns = corrected.plan.columns;
    const int64_t line = (int64_t)slice * slab.view_count + view;
    const shift by = shift_for(&corrected.plan, corrected.first_slice + slice, corrected.view_shifts[view]);
    for (int k = threadIdx.x; k < columns; k += THREADS)
        lines[line * columns + k] = shifted_value(corrected.values + line * corrected.plan.pitch, columns,
                                                  slab.row.zero_padding, &by, k);
}

bool begin(slab *slab, int64_t floats, float **arrays, struct error *error) {
    slab->corrects = true;
    if (!device_lend(*slab, &gpu, error))
        return false;
    const int64_t used = round_up(floats * sizeof(float), ALIGNMENT);
    *arrays = (float *)gpu.d_work;
    gpu.slab.filtered = d_scratch = gpu.d_work + used;
    if (!correct_launch(*slab, gpu.slab, d_scratch, gpu.work_bytes - used, gpu.stream, error))
        return wait(false, error);
    shift_lines<<<dim3(gpu.slab.view_count, gpu.slab.slices), THREADS, 0, gpu.stream>>>(
        gpu.slab, corrected_lines_of(*slab, d_scratch, gpu.d_view_shifts), *arrays);
    slice_tally tallies[MAX_SLAB_SLICES];
    TRY(cudaMemcpyAsync(tallies, gpu.slab.tallies, gpu.slab.slices * sizeof *tallies, cudaMemcpyDeviceToHost,
                        gpu.stream));
    if (!wait(true, error))
        return false;
    for (int i = 0; i < gpu.slab.slices; i++)
        slab->repaired[i] = tallies[i].repaired;
    return true;
}

bool put(float *d_to, const float *from, int64_t count, struct error *error) {
    TRY(cudaMemcpyAsync(d_to, from, count * sizeof(float), cudaMemcpyHostToDevice, gpu.stream));
    return wait(true, error);
}

__global__ void find_largest(const float *values, int64_t count, slice_tally *tallies) {
    float largest = 0;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += PARTS * THREADS)
        largest = fmaxf(largest, fabsf(values[blockIdx.y * count + i]));
    note_largest(tallies[blockIdx.y], largest);
}

/* Iterations shrink the residuals, so each call scales its input into float16's range anew. */
bool measure(const float *d_values, int64_t count, struct error *error) {
    TRY(cudaMemsetAsync(gpu.slab.tallies, 0, gpu.slab.slices * sizeof(slice_tally), gpu.stream));
    find_largest<<<dim3(PARTS, gpu.slab.slices), THREADS, 0, gpu.stream>>>(d_values, count, gpu.slab.tallies);
    return true;
}

bool project(const slab *slab, const rays *rays, const float *d_volumes, float *d_sinograms,
             struct error *error) {
    const joseph_job job = {rays,
                            slab->recipe.settings.precision == PRECISION_SINGLE,
                            gpu.slab.slices,
                            gpu.slab.tallies,
                            d_volumes,
                            d_sinograms,
                            d_scratch};
    return wait(measure(d_volumes, (int64_t)rays->grid.width * rays->grid.height, error) &&
                    joseph_launch(job, gpu.stream, error),
                error);
}

bool backproject(const slab *slab, const float *d_sinograms, float *d_volumes, struct error *error) {
    const cuda_kernel &kernel = *cuda_kernels[slab->kernel];
    gpu.slab.voxels = d_volumes;
    gpu.slab.output_scale = 1;
    if (!measure(d_sinograms, (int64_t)gpu.slab.view_count * gpu.slab.row.columns, error))
        return false;
    pack_unfiltered_launch(gpu.slab, kernel.format, d_sinograms, gpu.stream);
    return wait(kernel.launch(gpu.slab, gpu.stream, &textures, error), error);
}

__global__ void mix_values(const __grid_constant__ struct mix job) {
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < job.count; i += PARTS * THREADS) {
        const int64_t at = blockIdx.y * job.count + i;
        job.out[at] = mix_value(&job, blockIdx.y, at);
    }
}

bool mix_arrays(const struct mix *job, struct error *error) {
    mix_values<<<dim3(PARTS, job->slices), THREADS, 0, gpu.stream>>>(*job);
    return wait(true, error);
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

bool dot(const float *d_a, const float *d_b, int64_t count, int slices, double *sums, struct error *error) {
    static double parts[MAX_SLAB_SLICES][PARTS];
    sum_products<<<dim3(PARTS, slices), THREADS, 0, gpu.stream>>>(d_a, d_b, count, (double *)d_scratch);
    TRY(cudaMemcpyAsync(parts, d_scratch, slices * sizeof parts[0], cudaMemcpyDeviceToHost, gpu.stream));
    if (!wait(true, error))
        return false;
    for (int slice = 0; slice < slices; slice++) {
        sums[slice] = 0;
        for (const double part : parts[slice])
            sums[slice] += part;
    }
    return true;
}

bool finish(const slab *slab, const float *d_values, struct error *error) {
    const recipe &recipe = slab->recipe;
    const int64_t bytes = recipe_slice_bytes(&recipe),
                  count = (int64_t)recipe.grid.width * recipe.grid.height;
    const bool converts = recipe_converts(&recipe);
    if (converts &&
        !convert_launch(d_values, gpu.slab.slices * count, recipe.settings, gpu.d_output, gpu.stream, error))
        return false;
    const char *d_from = converts ? gpu.d_output : (const char *)d_values;
    for (int i = 0; i < gpu.slab.slices; i++)
        TRY(cudaMemcpyAsync(slab->out[i], d_from + i * bytes, bytes, cudaMemcpyDeviceToHost, gpu.stream));
    return wait(true, error);
}

} // namespace

int64_t algebra_bytes(const recipe &recipe, int64_t slices, int64_t filtered_bytes) {
    const int64_t forward = recipe.projects ? joseph_bytes(recipe.scan.columns, recipe.scan.frames)
                                            : joseph_bytes(recipe.grid.width, recipe.grid.height);
    return round_up(slices * solver_floats(&recipe) * sizeof(float), ALIGNMENT) +
           max64(max64(forward, filtered_bytes), max64(SUMS_BYTES, correct_least_bytes(recipe, slices)));
}

/* More slices make the back-projection a little quicker, but orders wait for an iteration's end. */
const algebra *device_algebra() {
    static const algebra table = {4.5, 32, begin, put, project, backproject, mix_arrays, dot, finish};
    return &table;
}
