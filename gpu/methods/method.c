#include "gpu/methods/method.h"

#include <assert.h>

/* What the arrays hold. The first sinogram begins as the measured one, and the first volume is the answer. */
enum { SIRT_MEASURED, SIRT_RESIDUAL, SIRT_RAY_WEIGHTS };
enum { CGLS_RESIDUAL, CGLS_CHANGE };
enum { ANSWER, GRADIENT, VOXEL_WEIGHTS, DIRECTION };
static const struct {
    int sinograms, volumes;
} arrays_of[] = {[METHOD_SIRT] = {3, 3}, [METHOD_CGLS] = {2, 4}};

#define MASK_STRETCH 16384

int64_t solver_floats(const struct recipe *recipe) {
    const int64_t made = (int64_t)recipe->grid.width * recipe->grid.height;
    const int64_t measured = range_count(recipe->settings.frames) * recipe->row.columns;
    const int method = recipe->settings.method;
    return recipe->projects ? measured + made
                            : arrays_of[method].sinograms * measured + arrays_of[method].volumes * made;
}

/* A mix with the same factors for every slice. */
static bool mix_alike(const struct solver *solver, struct mix mix, float a_factor, float b_factor,
                      struct error *error) {
    mix.slices = solver->slices;
    for (int slice = 0; slice < solver->slices; slice++) {
        mix.a_factor[slice] = a_factor;
        mix.b_factor[slice] = b_factor;
    }
    return solver->algebra->mix(&mix, error);
}

static bool scale(const struct solver *solver, float *values, int64_t count, double factor,
                  struct error *error) {
    return factor == 1 ||
           mix_alike(solver, (struct mix){values, values, .count = count}, (float)factor, 0, error);
}

static bool project(const struct solver *solver, const float *volumes, float *sinograms,
                    struct error *error) {
    return solver->algebra->project(solver->slab, &solver->rays, volumes, sinograms, error);
}

static bool sum_squares(const struct solver *solver, const float *sinograms, double *total,
                        struct error *error) {
    double sums[MAX_SLAB_SLICES];
    if (!solver->algebra->dot(sinograms, sinograms, solver->pixels, solver->slices, sums, error))
        return false;
    *total = 0;
    for (int slice = 0; slice < solver->slices; slice++)
        *total += sums[slice];
    return true;
}

/* A volume comes as a scan whose frames are its slices' rows, so it is loaded as sinograms are. */
static bool project_slab(struct solver *solver, struct error *error) {
    struct slab *slab = solver->slab;
    const struct recipe *recipe = &slab->recipe;
    const int width = (int)recipe->scan.columns, height = (int)recipe->scan.frames;
    const int64_t voxels = (int64_t)width * height,
                  pixels = (int64_t)recipe->grid.width * recipe->grid.height;
    float *volumes;
    assert(slab->views.count == height);
    if (!solver->algebra->begin(slab, solver->slices * (voxels + pixels), &volumes, error))
        return false;
    const double sense = recipe->settings.rotation == ROTATION_CCW ? -1 : 1;
    views_clear(&slab->views);
    for (int i = 0; i < recipe->grid.height; i++)
        views_add(&slab->views, i, sense * slab->angles_rad[i]);
    solver->rays = (struct rays){{width, height, -(width - 1) / 2.0, (height - 1) / 2.0, INFINITY},
                                 recipe->grid.width,
                                 recipe->settings.center,
                                 &slab->views};
    float *sinograms = volumes + solver->slices * voxels;
    const double start = now_s();
    solver->done = project(solver, volumes, sinograms, error);
    slab->chain_s = slab->kernel_s = now_s() - start;
    return solver->done && scale(solver, sinograms, pixels, 1 / recipe->unit_scale, error) &&
           solver->algebra->finish(slab, sinograms, error);
}

static bool put_mask(const struct solver *solver, float *volumes, struct error *error) {
    float inside[MASK_STRETCH];
    for (int slice = 0; slice < solver->slices; slice++)
        for (int64_t first = 0; first < solver->voxels; first += MASK_STRETCH) {
            const uint8_t *mask = slab_mask(solver->slab, solver->slab->slices.first + slice) + first;
            const int64_t count = min64(MASK_STRETCH, solver->voxels - first);
            for (int64_t i = 0; i < count; i++)
                inside[i] = mask[i] ? 1 : 0;
            if (!solver->algebra->put(volumes + slice * solver->voxels + first, inside, count, error))
                return false;
        }
    return true;
}

/* Leaves one in GRADIENT for each voxel that may change, and in VOXEL_WEIGHTS how many views see it. */
static bool find_support(const struct solver *solver, struct error *error) {
    float *ones = solver->sinograms[1], *seen = solver->volumes[VOXEL_WEIGHTS],
          *inside = solver->volumes[GRADIENT];
    const int64_t voxels = solver->voxels;
    return mix_alike(solver, (struct mix){ones, .count = solver->pixels, .constant = 1}, 0, 0, error) &&
           solver->algebra->backproject(solver->slab, ones, seen, error) &&
           (!solver->slab->mask.pixels ||
            (put_mask(solver, inside, error) &&
             mix_alike(solver, (struct mix){seen, .b = seen, inside, voxels}, 0, 1, error))) &&
           mix_alike(solver, (struct mix){inside, seen, .count = voxels, .ending = MIX_WHERE_POSITIVE}, 1, 0,
                     error);
}

static bool invert(const struct solver *solver, float *values, int64_t count, struct error *error) {
    return mix_alike(solver, (struct mix){values, values, .count = count, .ending = MIX_INVERTED}, 1, 0,
                     error);
}

static bool begin_sirt(const struct solver *solver, struct error *error) {
    float *const *sinograms = solver->sinograms;
    return project(solver, solver->volumes[GRADIENT], sinograms[SIRT_RAY_WEIGHTS], error) &&
           invert(solver, sinograms[SIRT_RAY_WEIGHTS], solver->pixels, error) &&
           invert(solver, solver->volumes[VOXEL_WEIGHTS], solver->voxels, error) &&
           mix_alike(
               solver,
               (struct mix){sinograms[SIRT_RESIDUAL], sinograms[SIRT_MEASURED], .count = solver->pixels}, 1,
               0, error);
}

static bool step_sirt(struct solver *solver, struct error *error) {
    float *answer = solver->volumes[ANSWER], *gradient = solver->volumes[GRADIENT];
    float *residual = solver->sinograms[SIRT_RESIDUAL];
    const struct mix weigh = {residual, .b = residual, solver->sinograms[SIRT_RAY_WEIGHTS], solver->pixels};
    const struct mix update = {
        answer,         answer,
        gradient,       solver->volumes[VOXEL_WEIGHTS],
        solver->voxels, .ending = solver->slab->recipe.settings.nonnegative ? MIX_NONNEGATIVE : MIX_AS_IT_IS};
    const struct mix compare = {residual, solver->sinograms[SIRT_MEASURED], residual,
                                .count = solver->pixels};
    return mix_alike(solver, weigh, 0, 1, error) &&
           solver->algebra->backproject(solver->slab, residual, gradient, error) &&
           mix_alike(solver, update, 1, 1, error) && project(solver, answer, residual, error) &&
           mix_alike(solver, compare, 1, -1, error) &&
           sum_squares(solver, residual, &solver->last.residual, error);
}

static bool begin_cgls(const struct solver *solver, struct error *error) {
    float *const *volumes = solver->volumes;
    return mix_alike(solver, (struct mix){volumes[VOXEL_WEIGHTS], volumes[GRADIENT], .count = solver->voxels},
                     1, 0, error) &&
           mix_alike(solver, (struct mix){volumes[DIRECTION], .count = solver->voxels}, 0, 0, error);
}

/* values = own * values + more * added, with those factors by slice. NULL stands for ones. */
static bool add_to(const struct solver *solver, float *values, const double *own, const float *added,
                   const double *more, int64_t count, struct error *error) {
    struct mix mix = {values, values, added, .count = count, .slices = solver->slices};
    for (int slice = 0; slice < solver->slices; slice++) {
        mix.a_factor[slice] = own ? (float)own[slice] : 1;
        mix.b_factor[slice] = more ? (float)more[slice] : 1;
    }
    return solver->algebra->mix(&mix, error);
}

static bool turn_direction(struct solver *solver, struct error *error) {
    float *gradient = solver->volumes[GRADIENT];
    double squares[MAX_SLAB_SLICES], kept[MAX_SLAB_SLICES];
    if (!solver->algebra->backproject(solver->slab, solver->sinograms[CGLS_RESIDUAL], gradient, error) ||
        !mix_alike(solver,
                   (struct mix){gradient, .b = gradient, solver->volumes[VOXEL_WEIGHTS], solver->voxels}, 0,
                   1, error) ||
        !solver->algebra->dot(gradient, gradient, solver->voxels, solver->slices, squares, error))
        return false;
    for (int slice = 0; slice < solver->slices; slice++) {
        kept[slice] = solver->gradients[slice] > 0 ? squares[slice] / solver->gradients[slice] : 0;
        solver->gradients[slice] = squares[slice];
    }
    return add_to(solver, solver->volumes[DIRECTION], kept, gradient, NULL, solver->voxels, error);
}

/* The step's length is the one that leaves the least residual. With an exact transpose that is the
 * textbook's; with ours it also keeps the residual from ever rising. */
static bool step_cgls(struct solver *solver, struct error *error) {
    float *residual = solver->sinograms[CGLS_RESIDUAL], *change = solver->sinograms[CGLS_CHANGE];
    const float *direction = solver->volumes[DIRECTION];
    double length[MAX_SLAB_SLICES], squares[MAX_SLAB_SLICES], back[MAX_SLAB_SLICES];
    if (!turn_direction(solver, error) || !project(solver, direction, change, error) ||
        !solver->algebra->dot(residual, change, solver->pixels, solver->slices, length, error) ||
        !solver->algebra->dot(change, change, solver->pixels, solver->slices, squares, error))
        return false;
    for (int slice = 0; slice < solver->slices; slice++) {
        length[slice] = squares[slice] > 0 ? length[slice] / squares[slice] : 0;
        back[slice] = -length[slice];
    }
    return add_to(solver, solver->volumes[ANSWER], NULL, direction, length, solver->voxels, error) &&
           add_to(solver, residual, NULL, change, back, solver->pixels, error) &&
           sum_squares(solver, residual, &solver->last.residual, error);
}

bool solver_begin(struct solver *solver, struct slab *slab, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    *solver =
        (struct solver){.slab = slab,
                        .algebra = device_algebra(),
                        .rays = {recipe->grid, recipe->row.columns, recipe->row.axis_column, &slab->views},
                        .slices = (int)range_count(slab->slices),
                        .voxels = (int64_t)recipe->grid.width * recipe->grid.height,
                        .pixels = (int64_t)slab->views.count * recipe->row.columns};
    assert(solver->algebra);
    slab->chain_s = slab->kernel_s = 0;
    if (recipe->projects)
        return project_slab(solver, error);
    const int method = recipe->settings.method;
    float *next;
    if (!solver->algebra->begin(slab, solver->slices * solver_floats(recipe), &next, error))
        return false;
    for (int i = 0; i < arrays_of[method].sinograms; i++, next += solver->slices * solver->pixels)
        solver->sinograms[i] = next;
    for (int i = 0; i < arrays_of[method].volumes; i++, next += solver->slices * solver->voxels)
        solver->volumes[i] = next;
    return sum_squares(solver, solver->sinograms[0], &solver->last.measured, error) &&
           mix_alike(solver, (struct mix){solver->volumes[ANSWER], .count = solver->voxels}, 0, 0, error) &&
           find_support(solver, error) && (method == METHOD_SIRT ? begin_sirt : begin_cgls)(solver, error);
}

bool solver_step(struct solver *solver, struct error *error) {
    struct slab *slab = solver->slab;
    const struct recipe *recipe = &slab->recipe;
    const double start = now_s();
    if (!(recipe->settings.method == METHOD_SIRT ? step_sirt : step_cgls)(solver, error))
        return false;
    slab->chain_s += now_s() - start;
    solver->done = ++solver->last.number == recipe->settings.iterations;
    return !solver->done ||
           (scale(solver, solver->volumes[ANSWER], solver->voxels, recipe->unit_scale, error) &&
            solver->algebra->finish(slab, solver->volumes[ANSWER], error));
}
