#include "gpu/methods/arrays.h"

#include "gpu/methods/overhang.h"
#include "proto/plan/feldkamp.h"
#include "proto/plan/helix.h"

bool arrays_mix(const struct run *run, struct mix mix, float a_factor, float b_factor, struct error *error) {
    mix.parts = run->parts;
    for (int part = 0; part < run->parts; part++) {
        mix.a_factor[part] = a_factor;
        mix.b_factor[part] = b_factor;
    }
    return device_stages.mix(&mix, error);
}

struct convolving arrays_convolving(const struct run *run, const float *in, float *out) {
    struct convolving job = {in, NULL, run->rays.rows, run->rays.view_count, run->rays.columns, .length = 64};
    job.out = out;
    while (job.length < 2 * job.columns)
        job.length *= 2;
    return job;
}

struct range arrays_own_parts(const struct run *run) {
    const struct range own = run->slab->slices;
    return run->slab->recipe.domain.is_whole
               ? (struct range){0, 1}
               : (struct range){own.first - run->solved.first, own.end - run->solved.first};
}

bool arrays_sum_squares(const struct run *run, const float *sinograms, double *total, struct error *error) {
    const struct range own = arrays_own_parts(run);
    const float *first = sinograms + own.first * run->pixels;
    double sums[MAX_SLAB_SLICES];
    if (!device_stages.dot(first, first, run->pixels, (int)range_count(own), sums, error))
        return false;
    *total = 0;
    for (int64_t part = 0; part < range_count(own); part++)
        *total += sums[part];
    return true;
}

bool arrays_backproject(const struct run *run, const float *sinograms, float *volumes, struct error *error) {
    if (!recipe_iterates_with_kernel(&run->slab->recipe))
        return device_stages.transpose(&run->rays, sinograms, volumes, error);
    for (struct piece piece = {0}; run_next_piece(run, &piece);) {
        const int64_t before = piece.slices.first - run->slab->slices.first;
        if (!device_stages.load(run->slab, &piece, sinograms + before * run->pixels, error) ||
            !device_stages.backproject(run->slab, &piece, 1, volumes + before * run->voxels, error))
            return false;
    }
    return true;
}

/* Beyond the job's slices, a mask continues as it ends. */
bool arrays_support(const struct run *run, float *support, float *spare, struct error *error) {
    const struct recipe *recipe = &run->slab->recipe;
    const struct slice_grid *grid = &run->rays.grid;
    const bool is_masked = spare && run->slab->mask.pixels;
    const int64_t bytes = recipe_slice_voxels(recipe), step = is_masked ? 1 : MAX_SLAB_SLICES;
    struct cutout job = {*grid, recipe->grid, .mask = is_masked ? (const uint8_t *)spare : NULL, .factor = 1};
    for (int i = 0; i < MAX_SLAB_SLICES; i++)
        job.limits[i] = grid->mask_radius * grid->mask_radius;
    for (int64_t first = run->solved.first; first < run->solved.end; first += step) {
        const uint8_t *mask =
            slab_mask(run->slab, clamp64(first, recipe->slices.first, recipe->slices.end - 1));
        job.slices = (int)min64(step, run->solved.end - first);
        job.out = support + (first - run->solved.first) * grid->width * grid->height;
        if ((is_masked && !device_stages.copy(spare, bytes, mask, (struct runs){1, bytes, bytes}, error)) ||
            !device_stages.cut_out(&job, error))
            return false;
    }
    return true;
}

/* Voxels are kept where filtered back-projection has them. */
static double limit_of(const struct recipe *recipe, int64_t slice) {
    const bool is_unseen = recipe_is_helical(recipe) &&
                           helix_window(&recipe->path.helix, recipe->cone.z0 + (double)slice).gain == 0;
    return is_unseen ? -1 : cone_slice_limit(&recipe->cone, &recipe->grid, slice);
}

bool arrays_output(const struct run *run, struct error *error) {
    const struct recipe *recipe = &run->slab->recipe;
    const struct slice_grid *grid = &run->rays.grid;
    const struct range all = run->whole ? recipe->slices : run->slab->slices;
    struct cutout job = {recipe->grid, *grid, .out = run->volumes[GRADIENT],
                         .factor = (float)recipe->unit_scale};
    for (int64_t first = all.first; first < all.end; first += MAX_SLAB_SLICES) {
        struct slab part = slab_part(run->slab, (struct range){first, all.end});
        job.slices = (int)range_count(part.slices);
        job.values = run->volumes[ANSWER] + (first - run->solved.first) * grid->width * grid->height;
        for (int i = 0; i < job.slices; i++) {
            job.limits[i] = limit_of(recipe, first + i);
            if (run->whole)
                part.out[i] = run->whole + (first + i - all.first) * recipe_slice_bytes(recipe);
        }
        if (!device_stages.cut_out(&job, error) || !device_stages.output(&part, part.slices, job.out, error))
            return false;
    }
    return true;
}

bool arrays_measure(struct run *run, struct error *error) {
    return device_stages.correct(run->slab, run->sinograms[0], error) &&
           arrays_support(run, run->volumes[SUPPORT], NULL, error) && overhang_remove(run, error) &&
           arrays_sum_squares(run, run->sinograms[0], &run->last.measured, error);
}

bool arrays_begin_solving(struct run *run, struct error *error) {
    float *ones = run->sinograms[1], *seen = run->volumes[VOXEL_WEIGHTS], *inside = run->volumes[GRADIENT];
    const int64_t voxels = run->voxels;
    return arrays_measure(run, error) && arrays_support(run, inside, seen, error) &&
           arrays_mix(run, (struct mix){run->volumes[ANSWER], .count = voxels}, 0, 0, error) &&
           arrays_mix(run, (struct mix){ones, .count = run->pixels, .constant = 1}, 0, 0, error) &&
           arrays_backproject(run, ones, seen, error) &&
           arrays_mix(run, (struct mix){seen, .b = seen, inside, voxels}, 0, 1, error) &&
           arrays_mix(run, (struct mix){inside, seen, .count = voxels, .ending = MIX_WHERE_POSITIVE}, 1, 0,
                      error);
}
