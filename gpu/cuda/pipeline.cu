/* The stages of filtered back-projection, on three streams: one slab is uploaded, a second computed and a
 * third downloaded at the same time. */
#include <cstring>

#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/filter.cuh"
#include "gpu/cuda/stages.cuh"

namespace {

template <class T> bool upload_part(T *d_to, T *pinned, const T *from, int64_t count, struct error *error) {
    if (from)
        memcpy(pinned, from, count * sizeof(T));
    TRY(cudaMemcpyAsync(d_to, pinned, count * sizeof(T), cudaMemcpyHostToDevice, gpu.upload));
    return true;
}

/* Slab n shares its input and its output with slab n - 2, whose task is the next one round. */
bool take_task(const slab &slab, struct error *error) {
    static_assert(DEPTH == 3, "slab n - 2 has task n + 1");
    const task &sharer = gpu.tasks[(gpu.submitted + 1) % DEPTH];
    gpu.task = &gpu.tasks[gpu.submitted % DEPTH];
    gpu.task->filtered = {};
    gpu.d_input = gpu.d_inputs[method_rules[slab.recipe.method].projects ? 0 : gpu.submitted % 2];
    gpu.d_output = gpu.d_outputs[gpu.submitted % 2];
    gpu.d_filtered = gpu.d_work + room_start(gpu.room, slab, range_count(gpu.arrays));
    TRY(cudaStreamWaitEvent(gpu.upload, sharer.events[FILTERED]));
    TRY(cudaStreamWaitEvent(gpu.compute, sharer.events[DOWNLOADED]));
    return true;
}

bool begin(slab *slab, int64_t floats, float **arrays, struct error *error) {
    const bool ok = place_arrays(*slab, array_bytes(floats), error) && take_task(*slab, error);
    *arrays = (float *)(gpu.d_work + gpu.arrays.first);
    return ok;
}

bool resume(slab *slab, float **arrays, struct error *error) {
    const bool ok = fetch_arrays(*slab, error) && take_task(*slab, error);
    *arrays = (float *)(gpu.d_work + gpu.arrays.first);
    return ok;
}

struct cut cut_slab(const slab *slab, int64_t slices) {
    return {slices,
            room_for_band(gpu.room, *slab, slices, gpu.d_filtered - gpu.d_work + range_count(gpu.arrays))};
}

/* The band's tallies, and the slab's first `slices` outputs. */
bool download(const slab &slab, int64_t slices, struct error *error) {
    task &task = *gpu.task;
    const int64_t bytes = recipe_slice_bytes(&slab.recipe);
    TRY(cudaEventRecord(task.events[COMPUTED], gpu.compute));
    TRY(cudaStreamWaitEvent(gpu.download, task.events[COMPUTED]));
    for (int64_t i = 0; i < slices; i++)
        TRY(cudaMemcpyAsync(slab.out[i], gpu.d_output + i * bytes, bytes, cudaMemcpyDefault, gpu.download));
    TRY(cudaMemcpyAsync(task.pinned->tallies, task.d_parameters->tallies,
                        range_count(task.filtered.band) * sizeof(slice_tally), cudaMemcpyDeviceToHost,
                        gpu.download));
    TRY(cudaEventRecord(task.events[DOWNLOADED], gpu.download));
    return true;
}

/* Adds what a downloaded band has to tell. */
bool collect(slab &slab, task &task, struct error *error) {
    const range band = task.filtered.band;
    textures_destroy(&task.textures);
    report_progress();
    if (range_count(band) == 0)
        return true;
    for (int64_t i = band.first > task.filtered.sinograms.first;
         task.filtered.moment == 0 && i < range_count(band); i++)
        slab_count_repairs(&slab, band.first + i, task.pinned->tallies[i].repaired);
    float chain_ms, kernel_ms;
    TRY(cudaEventElapsedTime(&chain_ms, task.events[STARTED], task.events[COMPUTED]));
    TRY(cudaEventElapsedTime(&kernel_ms, task.events[FILTERED], task.events[PROJECTED]));
    slab.chain_s += 1e-3 * chain_ms;
    slab.kernel_s += 1e-3 * kernel_ms;
    return true;
}

char *after_filtered(const slab &slab) {
    return gpu.d_filtered +
           divide_up(gpu.band.slices, cuda_kernels[slab.kernel]->format.lanes) * gpu.band.group_bytes;
}

bool filter(slab *slab, const piece *piece, struct error *error) {
    const recipe &recipe = slab->recipe;
    task &task = *gpu.task;
    parameters *d = task.d_parameters;
    /* Bands share the task's buffers, so each waits for the one before. */
    if (piece_adds(piece) && !(download(*slab, 0, error) &&
                               cuda_ok(cudaEventSynchronize(task.events[DOWNLOADED]), "a band", error) &&
                               collect(*slab, task, error)))
        return false;
    task.filtered = *piece;
    struct slab band = *slab;
    band.slices = piece->band;
    band.recipe.cone.moment = piece->moment;
    band.rows = corrections_rows(&recipe.corrections, band.slices);
    if (!spectrum_update(&gpu.spectrum, recipe.settings.filter, recipe.row.padded, recipe.row.arc_step_rad))
        return fail(error, STATUS_NO_MEMORY, "no memory for the filter");
    if ((range_count(band.slices) < range_count(piece->sinograms) && !slab_calibrate(&band, error)) ||
        !upload_part<float>(d->filter_gains, task.pinned->filter_gains, gpu.spectrum.gains, recipe.row.padded,
                            error) ||
        !upload_band(band, error))
        return false;

    char *d_lines = band.corrects ? after_filtered(band) : nullptr;
    TRY(cudaEventRecord(task.events[STARTED], gpu.compute));
    if ((d_lines && !correct_launch(band, gpu.band, d_lines, work_bytes_from(d_lines), gpu.compute, error)) ||
        !filter_launch(gpu.band, corrected_lines_of(band, d_lines), cuda_kernels[slab->kernel]->format,
                       error))
        return false;
    TRY(cudaEventRecord(task.events[FILTERED], gpu.compute));
    return true;
}

float *own_volumes(const slab &slab) {
    return (float *)(recipe_converts(&slab.recipe) ? gpu.d_work : gpu.d_output);
}

bool backproject(slab *slab, const piece *piece, double scale, float *d_volumes, struct error *error) {
    task &task = *gpu.task;
    gpu.band.voxels = d_volumes ? d_volumes : own_volumes(*slab);
    gpu.band.output_scale = (float)scale;
    const backprojection job = {.slab = slab,
                                .piece = *piece,
                                .stream = gpu.compute,
                                .textures = &task.textures,
                                .d_scratch = after_filtered(*slab),
                                .table = task.pinned->kernel_table,
                                .d_table = task.d_parameters->kernel_table,
                                .upload = gpu.upload,
                                .uploaded = task.events[UPLOADED]};
    if (!cuda_kernels[slab->kernel]->launch(gpu.band, job, error))
        return false;
    TRY(cudaEventRecord(task.events[PROJECTED], gpu.compute));
    return true;
}

bool output(slab *slab, range slices, const float *d_results, struct error *error) {
    if (d_results)
        return deliver_arrays(*slab, slices, d_results, error);
    const float *d_values = own_volumes(*slab);
    const bool is_in_place = d_values == (float *)gpu.d_output && !slab->mask.pixels;
    if (!(is_in_place ||
          convert_launch(*slab, d_values, slab->recipe.settings.output_type, gpu.d_output, error)) ||
        !download(*slab, range_count(slices), error))
        return false;
    gpu.submitted++;
    return true;
}

bool poll_slab(slab *slab, bool *done, struct error *error) {
    task &task = gpu.tasks[gpu.finished % DEPTH];
    const cudaError_t state = cudaEventQuery(task.events[DOWNLOADED]);
    *done = state == cudaSuccess;
    if (!*done)
        return state == cudaErrorNotReady || cuda_ok(state, "a slab", error);
    gpu.finished++;
    return collect(*slab, task, error);
}

int64_t array_room_for(const recipe *recipe, int kernel, int64_t slices, array_room share) {
    return room_for_arrays(gpu.room, *recipe, kernel, slices, share);
}

bool pin(void *base, int64_t bytes, struct error *error) {
    if (cuda_ok(cudaHostRegister(base, bytes, cudaHostRegisterDefault), "cudaHostRegister", error))
        return true;
    /* Memory that will not pin is no fault of the GPU's, as long as it still answers. */
    if (cudaDeviceSynchronize() == cudaSuccess)
        error->status = STATUS_NO_MEMORY;
    return false;
}

void unpin(void *base) {
    cudaHostUnregister(base);
}

/* Whatever was queued must be over before the slab's memory is reused. */
void abandon(struct error *error) {
    if (error->status != STATUS_DEVICE)
        cuda_ok(cudaDeviceSynchronize(), "a slab", error);
    textures_destroy(&gpu.task->textures);
}

} // namespace

/* All of a band but its pixels. */
bool upload_parameters(const slab &slab, struct error *error) {
    const recipe &recipe = slab.recipe;
    parameters *d = gpu.task->d_parameters, *pinned = gpu.task->pinned;
    gpu.band = gpu_slab_of(slab, gpu.d_input, d->calibration);
    gpu.band.views = d->views;
    gpu.band.shifts = d->view_shifts;
    gpu.band.tallies = d->tallies;
    gpu.band.filter_gains = d->filter_gains;
    gpu.band.filtered = gpu.d_filtered;
    gpu.band.pitch_bins = pitch_bins(recipe);
    gpu.band.group_bytes = group_bytes(recipe, cuda_kernels[slab.kernel]->format);

    for (int i = 0; i <= gpu.band.slices; i++)
        pinned->tallies[i] = {slab.gain && !slab.corrects ? LARGEST_LOGARITHM : 0, 0};
    if (!upload_part<slice_tally>(d->tallies, pinned->tallies, nullptr, gpu.band.slices + 1, error) ||
        !upload_part(d->views, pinned->views, slab.views.list, slab.views.count, error) ||
        (slab.corrects &&
         !upload_part(d->view_shifts, pinned->view_shifts, slab.view_shifts, slab.views.count, error)) ||
        (slab.gain && !upload_part(d->calibration, pinned->calibration, slab.calibration,
                                   range_count(slab.rows) * slab_row_calibration(&recipe), error)))
        return false;
    return true;
}

bool await_uploads(struct error *error) {
    TRY(cudaEventRecord(gpu.task->events[UPLOADED], gpu.upload));
    TRY(cudaStreamWaitEvent(gpu.compute, gpu.task->events[UPLOADED]));
    return true;
}

bool upload_band(const slab &slab, struct error *error) {
    const recipe &recipe = slab.recipe;
    if (!upload_parameters(slab, error))
        return false;
    for (int64_t i = 0; i < range_count(slab.rows); i++)
        TRY(cudaMemcpyAsync(
            gpu.d_input + i * row_bytes(recipe),
            stack_line(&slab.stacks[STACK_PROJECTIONS], slab.rows.first + i, recipe.settings.frames.first),
            row_bytes(recipe), cudaMemcpyHostToDevice, gpu.upload));
    return await_uploads(error);
}

/* More than 32 slices make an iteration a little quicker, but orders wait for its end. */
const stages device_stages = {.begin = begin,
                              .cut = cut_slab,
                              .filter = filter,
                              .backproject = backproject,
                              .output = output,
                              .pin = pin,
                              .unpin = unpin,
                              .poll = poll_slab,
                              .abandon = abandon,
                              .import = cuda_import,
                              .release = cuda_release,
                              .most_array_slices = 32,
                              .projection_cost = 4.5,
                              .walk_cost = 45,
                              .array_room = array_room_for,
                              .pause = cuda_pause,
                              .resume = resume,
                              .forget = cuda_forget,
                              .correct = cuda_correct,
                              .load = cuda_load,
                              .project = cuda_project,
                              .transpose = cuda_transpose,
                              .convolve = cuda_convolve,
                              .cut_out = cuda_cut_out,
                              .vary = cuda_vary,
                              .mix = cuda_mix,
                              .dot = cuda_dot,
                              .is_finite = cuda_is_finite,
                              .copy = cuda_copy};
