/* The stages that fill, project and deliver arrays. Like those of passes.cu, each has finished when it
 * returns, and takes the filtered views' room for scratch. */
#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/filter.cuh"
#include "gpu/cuda/kernels/pack.cuh"
#include "gpu/cuda/kernels/projectors.cuh"
#include "gpu/cuda/stages.cuh"
extern "C" {
#include "gpu/shift.h"
}

namespace {

constexpr int THREADS = 256;

const cuda_projector &projector_of(const rays &rays) {
    return rays.kind == RAYS_IN_SLICES    ? joseph_projector
           : rays.kind == RAYS_BY_SPECTRA ? spectra_projector
                                          : walk_projector;
}

__global__ void shift_lines(const gpu_slab slab, const corrected_lines corrected, float *lines) {
    const int view = blockIdx.x, slice = blockIdx.y, columns = corrected.plan.columns;
    const int64_t line = (int64_t)slice * slab.view_count + view;
    const shift by = shift_for(&corrected.plan, corrected.first_slice + slice, slab.shifts[view]);
    for (int k = threadIdx.x; k < columns; k += THREADS)
        lines[line * columns + k] = shifted_value(corrected.values + line * corrected.plan.pitch, columns,
                                                  slab.row.zero_padding, &by, k);
}

bool correct_band(slab &slab, struct slab &band, float *d_sinograms, struct error *error) {
    slice_tally tallies[MAX_SLAB_SLICES];
    band.corrects = true;
    band.rows = corrections_rows(&slab.recipe.corrections, band.slices);
    if ((range_count(band.rows) < range_count(slab.rows) && !slab_calibrate(&band, error)) ||
        !upload_band(band, error) ||
        !correct_launch(band, gpu.band, gpu.d_filtered, work_bytes_from(gpu.d_filtered), gpu.compute, error))
        return false;
    shift_lines<<<dim3(gpu.band.view_count, gpu.band.slices), THREADS, 0, gpu.compute>>>(
        gpu.band, corrected_lines_of(band, gpu.d_filtered), d_sinograms);
    TRY(cudaMemcpyAsync(tallies, gpu.band.tallies, gpu.band.slices * sizeof *tallies, cudaMemcpyDeviceToHost,
                        gpu.compute));
    if (!finish_stage(true, error))
        return false;
    for (int i = 0; i < gpu.band.slices; i++)
        slab_count_repairs(&slab, band.slices.first + i, tallies[i].repaired);
    return true;
}

/* Iterations shrink the residuals, so each call scales its input into float16's range anew. */
bool apply(const rays &rays, bool forward, const float *d_in, float *d_out, struct error *error) {
    const auto &way = forward ? projector_of(rays).forward : projector_of(rays).transposed;
    const int64_t voxels = (int64_t)rays.grid.width * rays.grid.height;
    const runs each = forward ? runs{1, voxels, voxels} : runs{rays.view_count, rays.columns, rays.view_step};
    return finish_stage(
        (!way.needs_tallies ||
         measure_launch(d_in, rays.slices, forward ? voxels : rays.row_step, each, error)) &&
            way.launch({&rays, d_in, d_out, gpu.task->d_parameters->tallies, gpu.d_filtered, gpu.compute},
                       error),
        error);
}

} // namespace

bool finish_stage(bool queued, struct error *error) {
    const cudaError_t launched = cudaGetLastError(), ran = cudaStreamSynchronize(gpu.compute);
    textures_destroy(&gpu.task->textures);
    report_progress();
    return cuda_ok(launched, "a launch", error) && cuda_ok(ran, "an iteration", error) && queued;
}

int64_t arrays_scratch_bytes(const recipe &recipe, int64_t slices) {
    const rays rays = rays_for_any(&recipe, slices);
    return max64(projector_of(rays).scratch_bytes(rays), passes_scratch_bytes(recipe));
}

bool cuda_correct(slab *slab, float *d_sinograms, struct error *error) {
    const recipe &recipe = slab->recipe;
    const range all = recipe_sinograms_for(&recipe, slab->slices);
    const int64_t step =
        room_for_corrections(gpu.room, recipe, range_count(all), work_bytes_from(gpu.d_filtered));
    for (int64_t first = all.first; first < all.end; first += step) {
        struct slab band = slab_part(slab, {first, min64(first + step, all.end)});
        if (!correct_band(*slab, band,
                          d_sinograms + (first - all.first) * slab->views.count * recipe.row.columns, error))
            return false;
    }
    slab->dark = slab->gain = slab->drift = nullptr; /* the bands have overwritten them */
    return true;
}

bool cuda_load(slab *slab, const piece *, const float *d_sinograms, struct error *error) {
    const int64_t pixels = (int64_t)slab->views.count * slab->recipe.row.columns;
    if (!upload_parameters(*slab, error) || !await_uploads(error) ||
        !measure_launch(d_sinograms, gpu.band.slices, pixels, {1, pixels, pixels}, error))
        return false;
    pack_unfiltered_launch(gpu.band, cuda_kernels[slab->kernel]->format, d_sinograms, gpu.compute);
    return finish_stage(true, error);
}

bool cuda_project(const rays *rays, const float *d_volumes, float *d_projections, struct error *error) {
    return apply(*rays, true, d_volumes, d_projections, error);
}

bool cuda_transpose(const rays *rays, const float *d_projections, float *d_volumes, struct error *error) {
    return apply(*rays, false, d_projections, d_volumes, error);
}

/* One slice at a time, through the input, which is free by now. */
bool deliver_arrays(const slab &slab, range slices, const float *d_results, struct error *error) {
    const recipe &recipe = slab.recipe;
    const bool converts = recipe_converts(&recipe) || slab.mask.pixels;
    struct slab one = slab;
    for (int64_t i = 0; i < range_count(slices); i++, d_results += recipe_output_pixels(&recipe)) {
        one.slices = {slices.first + i, slices.first + i + 1};
        if (converts && !convert_launch(one, d_results, recipe.settings.output_type, gpu.d_input, error))
            return false;
        TRY(cudaMemcpyAsync(slab.out[i], converts ? (const void *)gpu.d_input : d_results,
                            recipe_slice_bytes(&recipe), cudaMemcpyDefault, gpu.compute));
    }
    return finish_stage(true, error);
}
