/* Least squares by conjugate gradients. run->kept has the squares of the last gradients. */
#include "gpu/methods/arrays.h"

enum { RESIDUAL, CHANGE }; /* the sinograms */
enum { DIRECTION = OWN_VOLUME };

static bool begin(struct run *run, struct error *error) {
    float *const *volumes = run->volumes;
    return arrays_begin_solving(run, error) &&
           arrays_mix(run, (struct mix){volumes[VOXEL_WEIGHTS], volumes[GRADIENT], .count = run->voxels}, 1,
                      0, error) &&
           arrays_mix(run, (struct mix){volumes[DIRECTION], .count = run->voxels}, 0, 0, error);
}

/* values = own * values + more * added, with those factors by part. NULL stands for ones. */
static bool add_to(const struct run *run, float *values, const double *own, const float *added,
                   const double *more, int64_t count, struct error *error) {
    struct mix mix = {values, values, added, .count = count, .parts = run->parts};
    for (int part = 0; part < run->parts; part++) {
        mix.a_factor[part] = own ? (float)own[part] : 1;
        mix.b_factor[part] = more ? (float)more[part] : 1;
    }
    return device_stages.mix(&mix, error);
}

static bool turn_direction(struct run *run, struct error *error) {
    float *gradient = run->volumes[GRADIENT];
    double squares[MAX_SLAB_SLICES], kept[MAX_SLAB_SLICES];
    if (!arrays_backproject(run, run->sinograms[RESIDUAL], gradient, error) ||
        !arrays_mix(run, (struct mix){gradient, .b = gradient, run->volumes[VOXEL_WEIGHTS], run->voxels}, 0,
                    1, error) ||
        !device_stages.dot(gradient, gradient, run->voxels, run->parts, squares, error))
        return false;
    for (int part = 0; part < run->parts; part++) {
        kept[part] = run->kept[part] > 0 ? squares[part] / run->kept[part] : 0;
        run->kept[part] = squares[part];
    }
    return add_to(run, run->volumes[DIRECTION], kept, gradient, NULL, run->voxels, error);
}

/* The step's length is the one that leaves the least residual. With an exact transpose that is the
 * textbook's; with fbp's back-projector it also keeps the residual from ever rising. */
static bool iterate(struct run *run, struct error *error) {
    float *residual = run->sinograms[RESIDUAL], *change = run->sinograms[CHANGE];
    const float *direction = run->volumes[DIRECTION];
    double length[MAX_SLAB_SLICES], squares[MAX_SLAB_SLICES], back[MAX_SLAB_SLICES];
    if (!turn_direction(run, error) || !device_stages.project(&run->rays, direction, change, error) ||
        !device_stages.dot(residual, change, run->pixels, run->parts, length, error) ||
        !device_stages.dot(change, change, run->pixels, run->parts, squares, error))
        return false;
    for (int part = 0; part < run->parts; part++) {
        length[part] = squares[part] > 0 ? length[part] / squares[part] : 0;
        back[part] = -length[part];
    }
    return add_to(run, run->volumes[ANSWER], NULL, direction, length, run->voxels, error) &&
           add_to(run, residual, NULL, change, back, run->pixels, error) &&
           arrays_sum_squares(run, residual, &run->last.residual, error);
}

const struct method cgls_method = {
    .sinograms = 2, .volumes = 4, .projections = 1, .backprojections = 1, .begin = begin, .iterate = iterate};
