/* The simultaneous iterative reconstruction technique. */
#include "gpu/methods/arrays.h"

enum { MEASURED, RESIDUAL, RAY_WEIGHTS }; /* the sinograms */

static bool invert(const struct run *run, float *values, int64_t count, struct error *error) {
    return arrays_mix(run, (struct mix){values, values, .count = count, .ending = MIX_INVERTED}, 1, 0, error);
}

static bool begin(struct run *run, struct error *error) {
    float *const *sinograms = run->sinograms;
    return arrays_begin_solving(run, error) &&
           device_stages.project(&run->rays, run->volumes[GRADIENT], sinograms[RAY_WEIGHTS], error) &&
           invert(run, sinograms[RAY_WEIGHTS], run->pixels, error) &&
           invert(run, run->volumes[VOXEL_WEIGHTS], run->voxels, error) &&
           arrays_mix(run, (struct mix){sinograms[RESIDUAL], sinograms[MEASURED], .count = run->pixels}, 1, 0,
                      error);
}

static bool iterate(struct run *run, struct error *error) {
    float *answer = run->volumes[ANSWER], *gradient = run->volumes[GRADIENT];
    float *residual = run->sinograms[RESIDUAL];
    const struct mix weigh = {residual, .b = residual, run->sinograms[RAY_WEIGHTS], run->pixels};
    const struct mix update = {
        answer,      answer,
        gradient,    run->volumes[VOXEL_WEIGHTS],
        run->voxels, .ending = run->slab->recipe.settings.nonnegative ? MIX_NONNEGATIVE : MIX_AS_IT_IS};
    const struct mix compare = {residual, run->sinograms[MEASURED], residual, .count = run->pixels};
    return arrays_mix(run, weigh, 0, 1, error) && arrays_backproject(run, residual, gradient, error) &&
           arrays_mix(run, update, 1, 1, error) &&
           device_stages.project(&run->rays, answer, residual, error) &&
           arrays_mix(run, compare, 1, -1, error) &&
           arrays_sum_squares(run, residual, &run->last.residual, error);
}

const struct method sirt_method = {
    .sinograms = 3, .volumes = 3, .projections = 1, .backprojections = 1, .begin = begin, .iterate = iterate};
