#include "gpu/methods/method.h"

#include "gpu/methods/arrays.h"
#include "proto/plan/domain.h"

extern const struct method fbp_method, sirt_method, cgls_method, tv_method, project_method;

/* A projector's calls are carried out by call.c. */
static const struct method call_method = {.sinograms = 1, .volumes = 1, .projections = 1};

static const struct method *const methods[METHOD_COUNT] = {
    [METHOD_FBP] = &fbp_method,     [METHOD_SIRT] = &sirt_method, [METHOD_CGLS] = &cgls_method,
    [METHOD_FOURIER] = &fbp_method, [METHOD_TV] = &tv_method,     [METHOD_PROJECT] = &project_method,
    [METHOD_CALL] = &call_method,
};

const struct method *method_of(const struct recipe *recipe) {
    return methods[recipe->method];
}

bool method_has_arrays(const struct recipe *recipe) {
    return method_of(recipe)->volumes > 0;
}

int64_t method_floats(const struct recipe *recipe, int64_t slices) {
    const struct rays rays = rays_for_any(recipe, slices);
    return method_of(recipe)->sinograms * rays.rows * rays.row_step +
           method_of(recipe)->volumes * rays_voxels(&rays);
}

bool run_abandon(struct error *error) {
    if (device_stages.abandon)
        device_stages.abandon(error);
    return false;
}

static void place_arrays(struct run *run, float *next) {
    const struct method *method = method_of(&run->slab->recipe);
    for (int i = 0; i < method->sinograms; i++, next += run->parts * run->pixels)
        run->sinograms[i] = next;
    for (int i = 0; i < method->volumes; i++, next += run->parts * run->voxels)
        run->volumes[i] = next;
}

static void shape_arrays(struct run *run) {
    const struct recipe *recipe = &run->slab->recipe;
    const struct range sinograms = recipe_sinograms_for(recipe, run->slab->slices);
    run->solved = domain_slices_for(recipe, run->slab->slices);
    run->rays = recipe->projected_views ? rays_shaped(recipe, run->solved, sinograms)
                                        : rays_of(run->slab, run->solved, sinograms);
    run->parts = recipe->domain.is_whole ? 1 : run->rays.slices;
    run->voxels = rays_voxels(&run->rays) / run->parts;
    run->pixels = run->rays.rows * run->rays.row_step / run->parts;
}

bool run_begin(struct run *run, struct slab *slab, char *whole, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const struct method *method = method_of(recipe);
    *run = (struct run){.slab = slab, .weights = {NAN, NAN}, .iterates = method->iterate != NULL};
    run->whole = whole;
    if (method_has_arrays(recipe))
        shape_arrays(run);
    slab->chain_s = slab->kernel_s = 0;
    float *arrays = NULL;
    if (!device_stages.begin(slab,
                             run->parts * (method->sinograms * run->pixels + method->volumes * run->voxels),
                             &arrays, error))
        return false;
    place_arrays(run, arrays);
    return method->begin(run, error) || run_abandon(error);
}

bool run_iterate(struct run *run, struct error *error) {
    const struct recipe *recipe = &run->slab->recipe;
    const struct method *method = method_of(recipe);
    if (run->prepared < method->preparations) {
        run->prepared++;
        return method->prepare(run, error) || run_abandon(error);
    }
    const double start = now_s();
    if (!method->iterate(run, error))
        return run_abandon(error);
    run->slab->chain_s = run->iterating_s += now_s() - start;
    run->iterates = ++run->last.number < recipe->settings.iterations;
    return run->iterates || arrays_output(run, error) || run_abandon(error);
}

bool run_pause(struct run *run, struct error *error) {
    return device_stages.pause(run->slab, error) || run_abandon(error);
}

bool run_resume(struct run *run, struct error *error) {
    float *arrays = NULL;
    if (!device_stages.resume(run->slab, &arrays, error))
        return run_abandon(error);
    place_arrays(run, arrays);
    return true;
}

void run_drop(struct run *run) {
    device_stages.forget(run->slab);
}

bool run_poll(struct run *run, bool *done, struct error *error) {
    *done = true;
    return !device_stages.poll || method_has_arrays(&run->slab->recipe) ||
           device_stages.poll(run->slab, done, error);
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
