#include "gpu/methods/arrays.h"

bool arrays_mix(const struct run *run, struct mix mix, float a_factor, float b_factor, struct error *error) {
    mix.slices = run->slices;
    for (int slice = 0; slice < run->slices; slice++) {
        mix.a_factor[slice] = a_factor;
        mix.b_factor[slice] = b_factor;
    }
    return device_stages.mix(&mix, error);
}

bool arrays_sum_squares(const struct run *run, const float *sinograms, double *total, struct error *error) {
    double sums[MAX_SLAB_SLICES];
    if (!device_stages.dot(sinograms, sinograms, run->pixels, run->slices, sums, error))
        return false;
    *total = 0;
    for (int slice = 0; slice < run->slices; slice++)
        *total += sums[slice];
    return true;
}

bool arrays_backproject(const struct run *run, const float *sinograms, float *volumes, struct error *error) {
    for (struct piece piece = {0}; run_next_piece(run, &piece);) {
        const int64_t before = piece.slices.first - run->slab->slices.first;
        if (!device_stages.load(run->slab, &piece, sinograms + before * run->pixels, error) ||
            !device_stages.backproject(run->slab, &piece, 1, volumes + before * run->voxels, error))
            return false;
    }
    return true;
}

bool arrays_output(const struct run *run, float *results, double factor, struct error *error) {
    const struct mix scale = {results, results, .count = recipe_output_pixels(&run->slab->recipe)};
    return (factor == 1 || arrays_mix(run, scale, (float)factor, 0, error)) &&
           device_stages.output(run->slab, run->slab->slices, results, error);
}

bool arrays_begin_solving(struct run *run, struct error *error) {
    float *ones = run->sinograms[1], *seen = run->volumes[VOXEL_WEIGHTS], *inside = run->volumes[GRADIENT];
    const int64_t voxels = run->voxels;
    return device_stages.correct(run->slab, run->sinograms[0], error) &&
           arrays_sum_squares(run, run->sinograms[0], &run->last.measured, error) &&
           arrays_mix(run, (struct mix){run->volumes[ANSWER], .count = voxels}, 0, 0, error) &&
           arrays_mix(run, (struct mix){ones, .count = run->pixels, .constant = 1}, 0, 0, error) &&
           arrays_backproject(run, ones, seen, error) &&
           (!run->slab->mask.pixels ||
            (device_stages.mask(run->slab, inside, error) &&
             arrays_mix(run, (struct mix){seen, .b = seen, inside, voxels}, 0, 1, error))) &&
           arrays_mix(run, (struct mix){inside, seen, .count = voxels, .ending = MIX_WHERE_POSITIVE}, 1, 0,
                      error);
}
