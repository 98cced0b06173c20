/* A CUDA GPU as a device: its memory, and the pipeline that uploads one slab, computes a second and
 * downloads a third at the same time. */
#include <cstring>

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/filter.cuh"
#include "gpu/cuda/kernels/table.cuh"

namespace {

constexpr int DEPTH = 3;
constexpr int64_t MOST_DEFAULT_BYTES = 32 * GIB;
/* Of the memory allowed, this is left for the context, cuFFT and the small buffers. */
constexpr int64_t RESERVED_BYTES = 1 * GIB;
constexpr int64_t MOST_ROWS = 65535; /* the depth of a grid of blocks */
constexpr int64_t ALIGNMENT = 512;   /* of a texture's base */

/* Everything small that a slab needs. Only the used part of each member is uploaded. */
struct parameters {
    slice_tally tallies[MAX_SLAB_SLICES];
    view views[MAX_JOB_FRAMES];
    float filter_gains[8 * MAX_COLUMNS];
    float view_shifts[MAX_JOB_FRAMES];
    float calibration[6 * MAX_SLAB_SLICES * 8192];
};

enum { UPLOADED, STARTED, FILTERED, PROJECTED, COMPUTED, DOWNLOADED, EVENT_COUNT };

struct task {
    parameters *pinned, *d_parameters;
    cudaEvent_t events[EVENT_COUNT];
    texture_list textures;
};

struct {
    kernel_info infos[MAX_KERNELS];
    cudaStream_t upload, compute, download;
    /* One allocation, cut into two inputs, the work space and two outputs. */
    char *d_memory, *d_inputs[2], *d_work, *d_outputs[2];
    int64_t input_bytes, work_bytes, output_bytes;
    task tasks[DEPTH];
    int64_t submitted, finished;
    struct spectrum spectrum;
} gpu;

bool allocate(int64_t allowed_bytes, device_info *info, struct error *error) {
    size_t free_bytes, total_bytes;
    TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    const int64_t bytes = allowed_bytes > 0 ? allowed_bytes - RESERVED_BYTES
                                            : min64((int64_t)free_bytes / 2, MOST_DEFAULT_BYTES);
    if (bytes > (int64_t)free_bytes)
        return fail(error, STATUS_NO_MEMORY, "gpu_memory is %s, but the GPU has %s free",
                    bytes_text(allowed_bytes).text, bytes_text((int64_t)free_bytes).text);
    const int64_t part = bytes / 40 / ALIGNMENT * ALIGNMENT;
    gpu.input_bytes = 5 * part, gpu.work_bytes = 14 * part, gpu.output_bytes = 8 * part;
    TRY(cudaMalloc(&gpu.d_memory, bytes));
    gpu.d_work = gpu.d_memory + 2 * gpu.input_bytes;
    for (int i = 0; i < 2; i++) {
        gpu.d_inputs[i] = gpu.d_memory + i * gpu.input_bytes;
        gpu.d_outputs[i] = gpu.d_work + gpu.work_bytes + i * gpu.output_bytes;
    }
    for (task &task : gpu.tasks) {
        TRY(cudaMallocHost(&task.pinned, sizeof(parameters)));
        TRY(cudaMalloc(&task.d_parameters, sizeof(parameters)));
        for (cudaEvent_t &event : task.events)
            TRY(cudaEventCreate(&event));
    }
    info->memory_bytes = bytes + RESERVED_BYTES;
    return true;
}

int pitch_bins(const recipe &recipe) {
    return (int)round_up(recipe.row.bins, 32);
}

int64_t group_bytes(const recipe &recipe, filtered_format format) {
    const int64_t texel_bytes = format.lanes * (format.half ? 2 : 4);
    return round_up(range_count(recipe.settings.frames) * pitch_bins(recipe) * texel_bytes, ALIGNMENT);
}

int64_t row_bytes(const recipe &recipe) {
    return range_count(recipe.settings.frames) * recipe.scan.columns * pixel_bytes(recipe.scan.pixel_type);
}

/* Float32 voxels go straight to the output; other types are converted from the work space. */
bool converts(const recipe &recipe) {
    return recipe.settings.output_type != PIXEL_FLOAT32;
}

template <class T> bool upload_part(T *d_to, T *pinned, const T *from, int64_t count, struct error *error) {
    memcpy(pinned, from, count * sizeof(T));
    TRY(cudaMemcpyAsync(d_to, pinned, count * sizeof(T), cudaMemcpyHostToDevice, gpu.upload));
    return true;
}

bool upload(const slab &slab, task &task, char *d_input, struct error *error) {
    const recipe &recipe = slab.recipe;
    parameters *d = task.d_parameters, *pinned = task.pinned;
    if (!spectrum_update(&gpu.spectrum, recipe.settings.filter, recipe.row.padded))
        return fail(error, STATUS_NO_MEMORY, "no memory for the filter");
    slice_tally tallies[MAX_SLAB_SLICES];
    for (slice_tally &tally : tallies)
        tally = {slab.gain && !slab.corrects ? LARGEST_LOGARITHM : 0, 0};
    if (!upload_part(d->tallies, pinned->tallies, tallies, MAX_SLAB_SLICES, error) ||
        !upload_part(d->views, pinned->views, slab.views.list, slab.views.count, error) ||
        !upload_part(d->filter_gains, pinned->filter_gains, gpu.spectrum.gains, recipe.row.padded, error) ||
        (slab.corrects &&
         !upload_part(d->view_shifts, pinned->view_shifts, slab.view_shifts, slab.views.count, error)) ||
        (slab.gain && !upload_part(d->calibration, pinned->calibration, slab.calibration,
                                   range_count(slab.rows) * slab_row_calibration(&recipe), error)))
        return false;
    for (int64_t i = 0; i < range_count(slab.rows); i++)
        TRY(cudaMemcpyAsync(
            d_input + i * row_bytes(recipe),
            stack_line(&slab.stacks[STACK_PROJECTIONS], slab.rows.first + i, recipe.settings.frames.first),
            row_bytes(recipe), cudaMemcpyHostToDevice, gpu.upload));
    return true;
}

gpu_slab describe(const slab &slab, const task &task, const char *d_input, char *d_output) {
    const recipe &recipe = slab.recipe;
    const filtered_format format = cuda_kernels[slab.kernel]->format;
    parameters *d = task.d_parameters;
    gpu_slab made = {};
    made.grid = recipe.grid;
    made.row = recipe.row;
    made.slices = (int)range_count(slab.slices);
    made.view_count = slab.views.count;
    made.views = d->views;
    made.tallies = d->tallies;
    made.raw = d_input;
    made.frames = (int)range_count(recipe.settings.frames);
    made.pixel_type = recipe.scan.pixel_type;
    made.no_data = (float)recipe.scan.no_data;
    made.dark = slab.gain ? d->calibration : nullptr;
    made.gain = slab.gain ? d->calibration + (slab.gain - slab.dark) : nullptr;
    made.filter_gains = d->filter_gains;
    made.filtered = gpu.d_work;
    made.pitch_bins = pitch_bins(recipe);
    made.group_bytes = group_bytes(recipe, format);
    made.interpolation = recipe.settings.interpolation;
    made.output_scale = (float)slab_output_scale(&slab);
    char *after_filtered = gpu.d_work + divide_up(made.slices, format.lanes) * made.group_bytes;
    made.voxels = (float *)(converts(recipe) ? after_filtered : d_output);
    return made;
}

bool compute(const slab &slab, task &task, const char *d_input, char *d_output, struct error *error) {
    const cuda_kernel &kernel = *cuda_kernels[slab.kernel];
    const gpu_slab on_gpu = describe(slab, task, d_input, d_output);
    TRY(cudaEventRecord(task.events[STARTED], gpu.compute));
    corrected_lines corrected = {};
    if (slab.corrects) {
        /* The sinograms are over before any voxel is made, so they can share the room after the filtered
         * views. */
        const int64_t used = divide_up(on_gpu.slices, kernel.format.lanes) * on_gpu.group_bytes;
        corrected = {(float *)(gpu.d_work + used), task.d_parameters->view_shifts, slab.recipe.corrections,
                     (int)slab.slices.first};
        if (!correct_launch(slab, on_gpu, gpu.d_work + used, gpu.work_bytes - used, gpu.compute, error))
            return false;
    }
    if (!filter_launch(on_gpu, corrected, kernel.format, error))
        return false;
    TRY(cudaEventRecord(task.events[FILTERED], gpu.compute));
    if (!kernel.launch(on_gpu, gpu.compute, &task.textures, error))
        return false;
    TRY(cudaEventRecord(task.events[PROJECTED], gpu.compute));
    const int64_t voxels = (int64_t)on_gpu.slices * on_gpu.grid.width * on_gpu.grid.height;
    return !converts(slab.recipe) ||
           convert_launch(on_gpu.voxels, voxels, slab.recipe.settings, d_output, gpu.compute, error);
}

bool download(const slab &slab, task &task, const char *d_output, struct error *error) {
    const int64_t bytes = recipe_slice_bytes(&slab.recipe);
    for (int64_t i = 0; i < range_count(slab.slices); i++)
        TRY(cudaMemcpyAsync(slab.out[i], d_output + i * bytes, bytes, cudaMemcpyDeviceToHost, gpu.download));
    TRY(cudaMemcpyAsync(task.pinned->tallies, task.d_parameters->tallies, sizeof task.pinned->tallies,
                        cudaMemcpyDeviceToHost, gpu.download));
    return true;
}

/* Slab n shares its input and its output with slab n - 2, whose task is the next one round. */
bool enqueue(const slab &slab, struct error *error) {
    static_assert(DEPTH == 3, "slab n - 2 has task n + 1");
    task &now = gpu.tasks[gpu.submitted % DEPTH], &sharer = gpu.tasks[(gpu.submitted + 1) % DEPTH];
    char *d_input = gpu.d_inputs[gpu.submitted % 2], *d_output = gpu.d_outputs[gpu.submitted % 2];
    TRY(cudaStreamWaitEvent(gpu.upload, sharer.events[FILTERED]));
    if (!upload(slab, now, d_input, error))
        return false;
    TRY(cudaEventRecord(now.events[UPLOADED], gpu.upload));

    TRY(cudaStreamWaitEvent(gpu.compute, now.events[UPLOADED]));
    TRY(cudaStreamWaitEvent(gpu.compute, sharer.events[DOWNLOADED]));
    if (!compute(slab, now, d_input, d_output, error))
        return false;
    TRY(cudaEventRecord(now.events[COMPUTED], gpu.compute));

    TRY(cudaStreamWaitEvent(gpu.download, now.events[COMPUTED]));
    if (!download(slab, now, d_output, error))
        return false;
    TRY(cudaEventRecord(now.events[DOWNLOADED], gpu.download));
    return true;
}

void destroy_textures(task &task) {
    while (task.textures.count > 0)
        cudaDestroyTextureObject(task.textures.objects[--task.textures.count]);
}

} // namespace

bool device_list(FILE *out, struct error *error) {
    int count;
    TRY(cudaGetDeviceCount(&count));
    for (int index = 0; index < count; index++) {
        cudaDeviceProp device;
        TRY(cudaGetDeviceProperties(&device, index));
        fprintf(out, "%d GPU", index); /* as nvidia-smi spells it */
        for (int i = 0; i < 16; i++)
            fprintf(out, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                    (unsigned char)device.uuid.bytes[i]);
        fputc('\n', out);
    }
    return true;
}

bool device_open(const device_config *config, device_info *info, struct error *error) {
    cudaDeviceProp device;
    TRY(cudaSetDevice(config->index));
    TRY(cudaGetDeviceProperties(&device, config->index));
    for (int i = 0; i < cuda_kernel_count; i++) {
        gpu.infos[i] = cuda_kernels[i]->info;
        gpu.infos[i].missing = cuda_kernels[i]->missing ? cuda_kernels[i]->missing(device) : nullptr;
    }
    *info = {};
    snprintf(info->model, sizeof info->model, "%.127s", device.name);
    info->depth = DEPTH;
    info->trial_columns = 1024;
    for (cudaStream_t *stream : {&gpu.upload, &gpu.compute, &gpu.download})
        TRY(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    return filter_open(gpu.compute, error) && allocate(config->memory_bytes, info, error);
}

void device_close() {
    filter_close();
    free(gpu.spectrum.gains);
    gpu = {};
    cudaDeviceReset();
}

int device_kernels(const kernel_info **list) {
    *list = gpu.infos;
    return cuda_kernel_count;
}

int64_t device_slab_limit(const recipe *recipe, int kernel) {
    const filtered_format format = cuda_kernels[kernel]->format;
    const int64_t float_bytes = converts(*recipe) ? (int64_t)recipe->grid.width * recipe->grid.height * 4 : 0;
    int64_t slices = min64(MAX_SLAB_SLICES, gpu.output_bytes / recipe_slice_bytes(recipe));
    for (; slices > 0; slices--) {
        const int64_t rows = range_count(recipe_rows_for(recipe, recipe_widest_slab(recipe, slices)));
        /* Even a job without corrections may be given shifts. */
        const int64_t shared_bytes = max64(slices * float_bytes, correct_least_bytes(*recipe, slices));
        if (rows * row_bytes(*recipe) <= gpu.input_bytes && rows <= MOST_ROWS &&
            rows * slab_row_calibration(recipe) <= (int64_t)COUNT_OF(parameters::calibration) &&
            divide_up(slices, format.lanes) * group_bytes(*recipe, format) + shared_bytes <= gpu.work_bytes)
            break;
    }
    return slices;
}

bool device_pin(void *base, int64_t bytes, struct error *error) {
    if (cuda_ok(cudaHostRegister(base, bytes, cudaHostRegisterDefault), "cudaHostRegister", error))
        return true;
    /* Memory that will not pin is no fault of the GPU's, as long as it still answers. */
    if (cudaDeviceSynchronize() == cudaSuccess)
        error->status = STATUS_NO_MEMORY;
    return false;
}

void device_unpin(void *base) {
    cudaHostUnregister(base);
}

bool device_submit(slab *slab, struct error *error) {
    if (enqueue(*slab, error)) {
        gpu.submitted++;
        return true;
    }
    /* Whatever was queued must be over before the slab's memory is reused. */
    if (error->status != STATUS_DEVICE)
        TRY(cudaDeviceSynchronize());
    destroy_textures(gpu.tasks[gpu.submitted % DEPTH]);
    return false;
}

bool device_poll(slab *slab, bool *done, struct error *error) {
    task &task = gpu.tasks[gpu.finished % DEPTH];
    const cudaError_t state = cudaEventQuery(task.events[DOWNLOADED]);
    *done = state == cudaSuccess;
    if (!*done)
        return state == cudaErrorNotReady || cuda_ok(state, "a slab", error);
    gpu.finished++;
    destroy_textures(task);
    for (int64_t i = 0; i < range_count(slab->slices); i++)
        slab->repaired[i] = task.pinned->tallies[i].repaired;
    float chain_ms, kernel_ms;
    TRY(cudaEventElapsedTime(&chain_ms, task.events[STARTED], task.events[COMPUTED]));
    TRY(cudaEventElapsedTime(&kernel_ms, task.events[FILTERED], task.events[PROJECTED]));
    slab->chain_s = 1e-3 * chain_ms;
    slab->kernel_s = 1e-3 * kernel_ms;
    report_progress();
    return true;
}
