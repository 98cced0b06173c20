/* Forward projection. A volume comes as a scan whose frames are its slices' rows, so it is loaded as lines
 * are. Only then does the slab get the views that it is projected to. */
#include "gpu/methods/arrays.h"

static bool project(struct run *run, struct error *error) {
    struct slab *slab = run->slab;
    const struct recipe *recipe = &slab->recipe;
    if (!device_stages.correct(slab, run->volumes[0], error))
        return false;
    const double sense = recipe->settings.rotation == ROTATION_CCW ? -1 : 1;
    views_clear(&slab->views);
    for (int i = 0; i < recipe->projected_views; i++)
        views_add(&slab->views, i, sense * slab->angles_rad[i]);

    const double start = now_s();
    const bool ok = device_stages.project(slab, run->volumes[0], run->sinograms[0], error);
    slab->chain_s = slab->kernel_s = now_s() - start;
    return ok && arrays_output(run, run->sinograms[0], 1 / recipe->unit_scale, error);
}

const struct method project_method = {.sinograms = 1, .volumes = 1, .projections = 1, .begin = project};
