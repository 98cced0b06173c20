/* Forward projection. A volume comes as a scan whose frames are its slices' rows, so it is loaded as lines
 * are. Only then does the slab get the views that it is projected to. */
#include "gpu/methods/arrays.h"

static bool project(struct run *run, struct error *error) {
    struct slab *slab = run->slab;
    const struct recipe *recipe = &slab->recipe;
    if (!device_stages.correct(slab, run->volumes[0], error))
        return false;
    slab_take_all_views(slab, recipe->projected_views);
    run->rays = rays_of(slab, slab->slices, slab->slices);

    float *sinograms = run->sinograms[0];
    const double start = now_s();
    const bool ok = device_stages.project(&run->rays, run->volumes[0], sinograms, error);
    slab->chain_s = slab->kernel_s = now_s() - start;
    return ok &&
           (recipe->unit_scale == 1 ||
            arrays_mix(run, (struct mix){sinograms, sinograms, .count = run->pixels},
                       (float)(1 / recipe->unit_scale), 0, error)) &&
           device_stages.output(slab, slab->slices, sinograms, error);
}

const struct method project_method = {.sinograms = 1, .volumes = 1, .projections = 1, .begin = project};
