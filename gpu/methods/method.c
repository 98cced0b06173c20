#include "gpu/methods/method.h"

#include "gpu/methods/arrays.h"

extern const struct method fbp_method, sirt_method, cgls_method, project_method;

static const struct method *const methods[METHOD_COUNT] = {
    [METHOD_FBP] = &fbp_method,     [METHOD_SIRT] = &sirt_method,       [METHOD_CGLS] = &cgls_method,
    [METHOD_FOURIER] = &fbp_method, [METHOD_PROJECT] = &project_method,
};

const struct method *method_of(const struct recipe *recipe) {
    return methods[recipe->method];
}

static int64_t sinogram_pixels(const struct recipe *recipe, int64_t views) {
    return (recipe->projected_views ? recipe->projected_views : views) * recipe->row.columns;
}

int64_t method_floats(const struct recipe *recipe) {
    return method_of(recipe)->sinograms * sinogram_pixels(recipe, range_count(recipe->settings.frames)) +
           method_of(recipe)->volumes * recipe_slice_voxels(recipe);
}

static bool abandon(struct error *error) {
    if (device_stages.abandon)
        device_stages.abandon(error);
    return false;
}

static void place_arrays(struct run *run, float *next) {
    const struct method *method = method_of(&run->slab->recipe);
    for (int i = 0; i < method->sinograms; i++, next += run->slices * run->pixels)
        run->sinograms[i] = next;
    for (int i = 0; i < method->volumes; i++, next += run->slices * run->voxels)
        run->volumes[i] = next;
}

bool run_begin(struct run *run, struct slab *slab, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const struct method *method = method_of(recipe);
    *run = (struct run){.slab = slab,
                        .slices = (int)range_count(slab->slices),
                        .voxels = recipe_slice_voxels(recipe),
                        .pixels = sinogram_pixels(recipe, slab->views.count),
                        .iterates = method->iterate != NULL};
    slab->chain_s = slab->kernel_s = 0;
    float *arrays = NULL;
    if (!device_stages.begin(slab, run->slices * method_floats(recipe), &arrays, error))
        return false;
    place_arrays(run, arrays);
    return method->begin(run, error) || abandon(error);
}

bool run_iterate(struct run *run, struct error *error) {
    const struct recipe *recipe = &run->slab->recipe;
    const double start = now_s();
    if (!method_of(recipe)->iterate(run, error))
        return abandon(error);
    run->slab->chain_s = run->iterating_s += now_s() - start;
    run->iterates = ++run->last.number < recipe->settings.iterations;
    return run->iterates || arrays_output(run, run->volumes[ANSWER], recipe->unit_scale, error) ||
           abandon(error);
}

bool run_pause(struct run *run, struct error *error) {
    return device_stages.pause(run->slab, error) || abandon(error);
}

bool run_resume(struct run *run, struct error *error) {
    float *arrays = NULL;
    if (!device_stages.resume(run->slab, &arrays, error))
        return abandon(error);
    place_arrays(run, arrays);
    return true;
}

void run_drop(struct run *run) {
    device_stages.forget(run->slab);
}

bool run_poll(struct run *run, bool *done, struct error *error) {
    *done = true;
    return !device_stages.poll || device_stages.poll(run->slab, done, error);
}

bool run_next_piece(const struct run *run, struct piece *piece) {
    const struct slab *slab = run->slab;
    piece->moment = piece->band.end > 0 && piece->moment < slab->recipe.path.helix.steep;
    if (piece->moment)
        return true;
    const bool has_more_bands = piece->band.end < piece->sinograms.end;
    const int64_t first = has_more_bands ? piece->slices.first : max64(slab->slices.first, piece->slices.end);
    if (first == slab->slices.end)
        return false;
    const struct cut cut = device_stages.cut(slab, slab->slices.end - first);
    piece->slices = (struct range){first, first + cut.slices};
    piece->sinograms = recipe_sinograms_for(&slab->recipe, piece->slices);
    piece->band.first = has_more_bands ? piece->band.end - 1 : piece->sinograms.first;
    piece->band.end = min64(piece->sinograms.end,
                            piece->band.first + (slab->band_limit > 0 ? slab->band_limit : cut.sinograms));
    return true;
}
