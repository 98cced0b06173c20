/* A CUDA GPU as a device: its memory, and the pipeline that uploads one slab, computes a second and
 * downloads a third at the same time. */
#include <cstring>

#include "gpu/cuda/algebra.cuh"
#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/filter.cuh"
#include "gpu/cuda/kernels/cone.cuh"
#include "gpu/cuda/room.cuh"

namespace {

constexpr int DEPTH = 3;
constexpr int64_t MOST_DEFAULT_BYTES = 32 * GIB;
/* Of the memory allowed, this is left for the context, cuFFT and the small buffers. */
constexpr int64_t RESERVED_BYTES = 1 * GIB;

/* Everything small that a slab needs. Only the used part of each member is uploaded. */
struct parameters {
    slice_tally tallies[MOST_SINOGRAMS + 1];
    view views[MAX_JOB_FRAMES];
    quartet quartets[MAX_JOB_FRAMES];
    float filter_gains[8 * MAX_COLUMNS];
    float view_shifts[MAX_JOB_FRAMES];
    float calibration[MOST_CALIBRATION_FLOATS];
};

enum { UPLOADED, STARTED, FILTERED, PROJECTED, COMPUTED, DOWNLOADED, EVENT_COUNT };

struct task {
    parameters *pinned, *d_parameters;
    cudaEvent_t events[EVENT_COUNT];
    texture_list textures;
    range sinograms; /* the slab's slices, or the band of a cone that is at hand */
    cone_layers layers;
};

struct {
    kernel_info infos[MAX_KERNELS];
    cudaStream_t upload, compute, download;
    /* One allocation, cut into two inputs, the work space and two outputs. */
    char *d_memory, *d_inputs[2], *d_work, *d_outputs[2];
    gpu_room room;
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
    gpu.room = {5 * part, 14 * part, 8 * part};
    TRY(cudaMalloc(&gpu.d_memory, bytes));
    gpu.d_work = gpu.d_memory + 2 * gpu.room.input_bytes;
    for (int i = 0; i < 2; i++) {
        gpu.d_inputs[i] = gpu.d_memory + i * gpu.room.input_bytes;
        gpu.d_outputs[i] = gpu.d_work + gpu.room.work_bytes + i * gpu.room.output_bytes;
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

template <class T> bool upload_pinned(T *d_to, const T *pinned, int64_t count, struct error *error) {
    TRY(cudaMemcpyAsync(d_to, pinned, count * sizeof(T), cudaMemcpyHostToDevice, gpu.upload));
    return true;
}

template <class T> bool upload_part(T *d_to, T *pinned, const T *from, int64_t count, struct error *error) {
    return upload_pinned(d_to, (const T *)memcpy(pinned, from, count * sizeof(T)), count, error);
}

bool upload_filter(const recipe &recipe, task &task, struct error *error) {
    if (!spectrum_update(&gpu.spectrum, recipe.settings.filter, recipe.row.padded, recipe.row.arc_step_rad))
        return fail(error, STATUS_NO_MEMORY, "no memory for the filter");
    return upload_part(task.d_parameters->filter_gains, task.pinned->filter_gains, gpu.spectrum.gains,
                       recipe.row.padded, error);
}

/* The compute stream then waits for it. */
bool upload(const slab &slab, task &task, char *d_input, struct error *error) {
    const recipe &recipe = slab.recipe;
    parameters *d = task.d_parameters, *pinned = task.pinned;
    const int64_t tallies = range_count(slab.slices) + 1;
    for (int64_t i = 0; i < tallies; i++)
        pinned->tallies[i] = {slab.gain && !slab.corrects ? LARGEST_LOGARITHM : 0, 0};
    if (!upload_pinned(d->tallies, pinned->tallies, tallies, error) ||
        !upload_part(d->views, pinned->views, slab.views.list, slab.views.count, error) ||
        (recipe_is_filtered(&recipe) && !upload_filter(recipe, task, error)) ||
        (recipe.settings.beam == BEAM_CONE &&
         !upload_pinned(d->quartets, pinned->quartets, task.layers.count, error)) ||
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
    TRY(cudaEventRecord(task.events[UPLOADED], gpu.upload));
    TRY(cudaStreamWaitEvent(gpu.compute, task.events[UPLOADED]));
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
    made.voxels = (float *)(recipe_converts(&recipe) ? after_filtered : d_output);
    return made;
}

/* `part` is the slab itself, or a copy whose slices are a band of its cone's sinograms. */
bool compute(const slab &slab, const struct slab &part, bool is_last, task &task, const char *d_input,
             char *d_output, struct error *error) {
    const cuda_kernel &kernel = *cuda_kernels[slab.kernel];
    const bool cone = slab.recipe.settings.beam == BEAM_CONE;
    gpu_slab on_gpu = describe(part, task, d_input, d_output);
    if (cone) {
        on_gpu.voxels = (float *)(recipe_converts(&slab.recipe) ? gpu.d_work : d_output);
        on_gpu.filtered += unconverted_bytes(slab.recipe, range_count(slab.slices));
    }
    /* The sinograms are over before back-projection begins, so they can share the room after the filtered
     * views. */
    char *d_rest = on_gpu.filtered + divide_up(on_gpu.slices, kernel.format.lanes) * on_gpu.group_bytes;
    TRY(cudaEventRecord(task.events[STARTED], gpu.compute));
    if ((part.corrects && !correct_launch(part, on_gpu, d_rest, gpu.d_work + gpu.room.work_bytes - d_rest,
                                          gpu.compute, error)) ||
        !filter_launch(
            on_gpu,
            corrected_lines_of(part, part.corrects ? d_rest : nullptr, task.d_parameters->view_shifts),
            kernel.format, error))
        return false;
    TRY(cudaEventRecord(task.events[FILTERED], gpu.compute));
    task.layers.d_quartets = task.d_parameters->quartets;
    task.layers.d_texels = d_rest;
    if (!(cone ? cone_launch(slab, part.slices, on_gpu, task.layers, gpu.compute, &task.textures, error)
               : kernel.launch(on_gpu, gpu.compute, &task.textures, error)))
        return false;
    TRY(cudaEventRecord(task.events[PROJECTED], gpu.compute));
    const int64_t voxels = range_count(slab.slices) * on_gpu.grid.width * on_gpu.grid.height;
    return !is_last || !recipe_converts(&slab.recipe) ||
           convert_launch(on_gpu.voxels, voxels, slab.recipe.settings, d_output, gpu.compute, error);
}

bool download(const slab &slab, bool is_last, task &task, const char *d_output, struct error *error) {
    const int64_t bytes = recipe_slice_bytes(&slab.recipe);
    for (int64_t i = 0; is_last && i < range_count(slab.slices); i++)
        TRY(cudaMemcpyAsync(slab.out[i], d_output + i * bytes, bytes, cudaMemcpyDeviceToHost, gpu.download));
    TRY(cudaMemcpyAsync(task.pinned->tallies, task.d_parameters->tallies,
                        range_count(task.sinograms) * sizeof(slice_tally), cudaMemcpyDeviceToHost,
                        gpu.download));
    return true;
}

/* Slab n shares its input and its output with slab n - 2, whose task is the next one round. */
bool enqueue(const slab &slab, const struct slab &part, bool is_last, struct error *error) {
    static_assert(DEPTH == 3, "slab n - 2 has task n + 1");
    task &now = gpu.tasks[gpu.submitted % DEPTH], &sharer = gpu.tasks[(gpu.submitted + 1) % DEPTH];
    char *d_input = gpu.d_inputs[gpu.submitted % 2], *d_output = gpu.d_outputs[gpu.submitted % 2];
    now.sinograms = part.slices;
    TRY(cudaStreamWaitEvent(gpu.upload, sharer.events[FILTERED]));
    if (!upload(part, now, d_input, error))
        return false;

    TRY(cudaStreamWaitEvent(gpu.compute, sharer.events[DOWNLOADED]));
    if (!compute(slab, part, is_last, now, d_input, d_output, error))
        return false;
    TRY(cudaEventRecord(now.events[COMPUTED], gpu.compute));

    TRY(cudaStreamWaitEvent(gpu.download, now.events[COMPUTED]));
    if (!download(slab, is_last, now, d_output, error))
        return false;
    TRY(cudaEventRecord(now.events[DOWNLOADED], gpu.download));
    return true;
}

/* Adds what a finished slab, or band, has to tell. */
bool collect(slab &slab, task &task, struct error *error) {
    textures_destroy(&task.textures);
    const bool overlaps = task.sinograms.first > recipe_sinograms_for(&slab.recipe, slab.slices).first;
    for (int64_t i = overlaps; i < range_count(task.sinograms); i++)
        slab_count_repairs(&slab, task.sinograms.first + i, task.pinned->tallies[i].repaired);
    float chain_ms, kernel_ms;
    TRY(cudaEventElapsedTime(&chain_ms, task.events[STARTED], task.events[COMPUTED]));
    TRY(cudaEventElapsedTime(&kernel_ms, task.events[FILTERED], task.events[PROJECTED]));
    slab.chain_s += 1e-3 * chain_ms;
    slab.kernel_s += 1e-3 * kernel_ms;
    report_progress();
    return true;
}

/* Bands share the task's buffers, so it waits for each but the last. */
bool enqueue_cone(slab &slab, struct error *error) {
    task &now = gpu.tasks[gpu.submitted % DEPTH];
    const range all = recipe_sinograms_for(&slab.recipe, slab.slices);
    const int64_t most = room_for_band(gpu.room, slab.recipe, range_count(slab.slices),
                                       slab.band_limit > 0 ? slab.band_limit : range_count(all));
    now.layers = cone_arrange(slab, cuda_kernels[slab.kernel]->info.single, now.pinned->quartets);
    struct slab part = slab;
    for (part.slices = {0, 0};;) {
        part.slices = cone_next_band(all, part.slices, most);
        part.rows = corrections_rows(&slab.recipe.corrections, part.slices);
        const bool is_last = part.slices.end == all.end;
        if ((most < range_count(all) && !slab_calibrate(&part, error)) ||
            !enqueue(slab, part, is_last, error))
            return false;
        if (is_last)
            return true;
        TRY(cudaEventSynchronize(now.events[DOWNLOADED]));
        if (!collect(slab, now, error))
            return false;
    }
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
    return room_for_slices(gpu.room, *recipe, kernel);
}

bool device_lend(const slab &slab, lent_gpu *lent, struct error *error) {
    task &task = gpu.tasks[0];
    *lent = {describe(slab, task, gpu.d_inputs[0], gpu.d_outputs[0]),
             task.d_parameters->view_shifts,
             gpu.d_work,
             gpu.d_outputs[0],
             gpu.room.work_bytes,
             gpu.compute};
    return upload(slab, task, gpu.d_inputs[0], error);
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
    slab->chain_s = slab->kernel_s = 0;
    if (slab->recipe.settings.beam == BEAM_CONE ? enqueue_cone(*slab, error)
                                                : enqueue(*slab, *slab, true, error)) {
        gpu.submitted++;
        return true;
    }
    /* Whatever was queued must be over before the slab's memory is reused. */
    if (error->status != STATUS_DEVICE)
        TRY(cudaDeviceSynchronize());
    textures_destroy(&gpu.tasks[gpu.submitted % DEPTH].textures);
    return false;
}

bool device_poll(slab *slab, bool *done, struct error *error) {
    task &task = gpu.tasks[gpu.finished % DEPTH];
    const cudaError_t state = cudaEventQuery(task.events[DOWNLOADED]);
    *done = state == cudaSuccess;
    if (!*done)
        return state == cudaErrorNotReady || cuda_ok(state, "a slab", error);
    gpu.finished++;
    return collect(*slab, task, error);
}
