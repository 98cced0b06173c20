#include "gpu/methods/start.h"

#include "gpu/filter.h"
#include "gpu/methods/arrays.h"

/* Leaves in `seen` the sum of each voxel's weights over all rays, which is about its views. */
static bool count_views(struct run *run, float *seen, struct error *error) {
    float *ones = run->sinograms[1], *support = run->volumes[SUPPORT];
    double squares, sum;
    if (!arrays_mix(run, (struct mix){ones, .count = run->pixels, .constant = 1}, 0, 0, error) ||
        !arrays_backproject(run, ones, seen, error) ||
        !arrays_mix(run, (struct mix){seen, .b = seen, support, run->voxels}, 0, 1, error) ||
        !device_stages.dot(seen, seen, run->voxels, 1, &squares, error) ||
        !device_stages.dot(seen, support, run->voxels, 1, &sum, error))
        return false;
    run->views_seen = sum > 0 ? squares / sum : 1;
    return true;
}

bool start_from_fbp(struct run *run, struct error *error) {
    static struct spectrum spectrum;
    const struct recipe *recipe = &run->slab->recipe;
    float *answer = run->volumes[ANSWER], *seen = run->volumes[GRADIENT];
    if (!count_views(run, seen, error))
        return false;
    struct convolving job = arrays_convolving(run, run->sinograms[0], run->sinograms[1]);
    if (!spectrum_update(&spectrum, FILTER_HANN, job.length, 0))
        return fail(error, STATUS_NO_MEMORY, "no memory for the filter");
    job.gains = spectrum.gains;
    job.continues_edges = true;
    const double per_least = 2 / run->views_seen, gain = recipe->domain.is_whole ? recipe->cone.gain : 1;
    return device_stages.convolve(&job, error) && arrays_backproject(run, job.out, answer, error) &&
           arrays_mix(run, (struct mix){seen, seen, .count = run->voxels, .ending = MIX_INVERTED},
                      (float)per_least, 0, error) &&
           arrays_mix(run, (struct mix){answer, .b = answer, seen, run->voxels}, 0,
                      (float)(M_PI * gain * per_least), error);
}
