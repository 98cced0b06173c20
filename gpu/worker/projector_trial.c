#include "gpu/worker/projector_trial.h"

#include <stdlib.h>

#include "gpu/methods/method.h"
#include "gpu/worker/ray_reference.h"
#include "proto/plan/geometry.h"

struct settings projector_trial_settings(int geometry, int64_t columns) {
    struct settings settings;
    fields_set_defaults(settings_table, &settings);
    settings.center = (double)(columns - 1) / 2 - 0.3217;
    geometries[geometry]->exemplify(&settings, columns);
    return settings;
}

/* The samples are spread over the projections by the golden ratio. */
static bool compare(struct projector_trial *trial, const struct slab *slab, const struct rays *rays,
                    const float *projections, struct error *error) {
    const int64_t count = rays->rows * rays->row_step;
    double difference = 0, norm = 0;
    for (int64_t i = 0; i < trial->samples; i++) {
        const int64_t at = (int64_t)(fmod((double)i * 0.6180339887498949, 1) * (double)count);
        float found;
        if (!device_stages.copy(&found, 4, projections + at, (struct runs){1, 4, 4}, error))
            return false;
        const double wanted = reference_ray_sum(slab, rays, (int)(at / rays->columns % rays->view_count),
                                                (int)(at / rays->row_step), (int)(at % rays->columns));
        difference += pow(found - wanted, 2);
        norm += wanted * wanted;
    }
    trial->error = difference == 0 ? 0 : sqrt(difference / norm);
    return true;
}

static bool apply(struct projector_trial *trial, struct slab *slab, struct error *error) {
    const struct rays rays = rays_of(slab, slab->recipe.slices, (struct range){0, trial->shape.rows});
    const int64_t voxels = rays_voxels(&rays), pixels = rays.rows * rays.row_step;
    float *volume;
    if (4 * (2 * voxels + pixels) >
        device_stages.array_room(&slab->recipe, slab->kernel, range_count(slab->slices), ROOM_ALL))
        return fail(error, STATUS_NO_MEMORY, "the device has too little memory to try its projectors");
    if (!device_stages.begin(slab, 2 * voxels + pixels, &volume, error))
        return false;
    float *back = volume + voxels, *projections = back + voxels;
    bool ok =
        device_stages.mix(
            &(struct mix){volume, .count = voxels, .parts = 1, .ending = MIX_NOISE, .constant = 1}, error) &&
        device_stages.mix(&(struct mix){back, .count = voxels + pixels, .parts = 1, .constant = NAN}, error);
    trial->forward_s = trial->transposed_s = INFINITY;
    for (int run = 0; ok && run <= trial->runs; run++) {
        const double start = now_s();
        ok = device_stages.project(&rays, volume, projections, error);
        const double middle = now_s();
        ok = ok && device_stages.transpose(&rays, projections, back, error);
        trial->forward_s = fmin(trial->forward_s, middle - start);
        trial->transposed_s = fmin(trial->transposed_s, now_s() - middle);
    }
    double there = 0, here = 0;
    ok = ok && device_stages.dot(projections, projections, pixels, 1, &there, error) &&
         device_stages.dot(volume, back, voxels, 1, &here, error) &&
         compare(trial, slab, &rays, projections, error);
    trial->mismatch = here == there ? 0 : fabs(here / there - 1);
    return ok || run_abandon(error);
}

bool projector_trial_run(struct projector_trial *trial, struct error *error) {
    const int64_t frames = trial->shape.frames;
    const double arc_rad = geometry_for(&trial->settings, false) == GEOMETRY_PARALLEL ? M_PI : 2 * M_PI;
    double *angles_rad = calloc((size_t)frames, sizeof *angles_rad);
    for (int64_t i = 0; angles_rad && i < frames; i++)
        angles_rad[i] = arc_rad * (double)i / (double)frames;
    struct slab slab;
    bool ok = slab_init(&slab, error) &&
              (angles_rad || fail(error, STATUS_NO_MEMORY, "no memory for a trial")) &&
              recipe_begin_projector(&slab.recipe, &trial->settings, &trial->shape,
                                     (struct motion){.angles_rad = angles_rad}, error);
    if (ok) {
        slab.angles_rad = angles_rad;
        slab.kernel = trial->kernel;
        slab.slices = (struct range){0, slab.recipe.domain.is_whole ? 1 : trial->shape.slices};
        slab_take_all_views(&slab, (int)frames);
        ok = apply(trial, &slab, error);
    }
    slab_destroy(&slab);
    free(angles_rad);
    return ok;
}
