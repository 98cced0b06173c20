#include "gpu/worker/heat.h"

#include <string.h>

#include "gpu/fourier/gridding.h"
#include "gpu/worker/offer.h"
#include "gpu/worker/projector_trial.h"
#include "gpu/worker/reference.h"
#include "gpu/worker/trial.h"
#include "proto/plan/geometry.h"

#define SETTLED_SHARE 0.05
#define MOST_RUNS 8
#define KNOWN_SLICES 3
#define KNOWN_SAMPLES 500
#define KNOWN_RAYS 40
#define TIMED_STEPS 4 /* no kernel shares work among more steps of slices */

/* A shape's heat-up leaves out a slab that would take longer than this. */
#define LONGEST_SHAPE_S 1.0

static const int timed_methods[] = {METHOD_FBP, METHOD_FOURIER};

double heat_work(const struct recipe *recipe) {
    return method_rules[recipe->method].by_spectra
               ? gridding_work(&recipe->grid, recipe->row.padded, range_count(recipe->settings.frames))
               : recipe_updates(recipe);
}

/* Runs until a time agrees with the previous one, which is at first a guess. */
static bool settle(struct trial *trial, int kernel, int64_t slices, double previous, double *seconds,
                   struct error *error) {
    *seconds = INFINITY;
    for (int run = 0; run < MOST_RUNS; run++) {
        if (!trial_run(trial, kernel, slices, error))
            return false;
        *seconds = fmin(*seconds, trial->slab.chain_s);
        if (fabs(trial->slab.chain_s - previous) <= SETTLED_SHARE * trial->slab.chain_s)
            break;
        previous = trial->slab.chain_s;
    }
    return true;
}

static bool time_kernel(struct trial *trial, int index, const struct kernel_info *kernel,
                        struct kernel_time *time, struct error *error) {

    const int64_t few = kernel->step, wanted = min64(kernel->most, TIMED_STEPS * few);
    const int64_t many = min64(wanted, device_slab_limit(&trial->slab.recipe, index)) / few * few;
    if (many == 0)
        return fail(error, STATUS_NO_MEMORY, "the device has too little memory for the kernel %s",
                    kernel->name);
    const double updates = heat_work(&trial->slab.recipe);
    if (kernel->outclassed) { /* no choice hangs on its time, and it is the slowest to run */
        const bool ok = trial_run(trial, index, few, error);
        *time = (struct kernel_time){wanted, 0, trial->slab.chain_s / (double)few / updates};
        return ok;
    }
    double many_s, few_s;
    if (!settle(trial, index, few, INFINITY, &few_s, error) ||
        !settle(trial, index, many, few_s * (double)many / (double)few, &many_s, error))
        return false;
    const double even = many_s / (double)many;
    const double slope = many > few ? (many_s - few_s) / (double)(many - few) : even;
    const double per_slice = fmin(even, fmax(slope, even / 4));
    *time = (struct kernel_time){wanted, (many_s - per_slice * (double)many) / updates, per_slice / updates};
    return true;
}

static bool check_trial(struct trial *trial, int index, const char *name, double tolerance,
                        struct error *error) {
    const struct slab *slab = &trial->slab;
    trial_poison(trial);
    if (!trial_run(trial, index, KNOWN_SLICES, error))
        return false;
    for (int64_t slice = 0; slice < KNOWN_SLICES; slice++) {
        const double wrong = reference_error(slab, slice, slab->out[slice], KNOWN_SAMPLES);
        if (!(wrong <= tolerance))
            return fail(error, STATUS_DEVICE, "the kernel %s is off a known answer by %.2g; %.2g is allowed",
                        name, wrong, tolerance);
    }
    return true;
}

static bool check_kernel(int index, const struct kernel_info *kernel, int geometry, int method,
                         struct error *error) {
    const struct trial_shape shape = {45, 20, KNOWN_SLICES, PIXEL_UINT16, false};
    struct settings settings = trial_settings(&shape, geometry);
    settings.method = method;
    struct error unsuited;
    if (!method_check(method, geometry, &settings, &unsuited))
        return true;
    struct trial trial;
    const bool ok = trial_open(&trial, &shape, &settings, error) &&
                    (!kernel_serves(kernel, &trial.slab.recipe, &unsuited) ||
                     check_trial(&trial, index, kernel->name, kernel->tolerance, error));
    trial_close(&trial);
    return ok;
}

static bool check_projector(int kernel, int geometry, int projector, int precision, struct error *error) {
    const bool is_exact = precision == PRECISION_SINGLE;
    struct projector_trial trial = {{KNOWN_SLICES, 21, 25, 7, KNOWN_SLICES, 29},
                                    projector_trial_settings(geometry, 29),
                                    .kernel = kernel,
                                    .samples = KNOWN_RAYS};
    trial.settings.projector = projector;
    trial.settings.precision = precision;
    return projector_trial_run(&trial, error) &&
           ((trial.error <= (is_exact ? 2e-4 : 1e-3) && trial.mismatch <= (is_exact ? 1e-5 : 1e-3)) ||
            fail(error, STATUS_DEVICE,
                 "the projector %s for %s is off a known answer by %.2g, and its transpose by %.2g",
                 setting_choice("projector", projector), geometries[geometry]->name, trial.error,
                 trial.mismatch));
}

static bool check_projectors(int kernel, struct error *error) {
    bool ok = check_projector(kernel, GEOMETRY_FREE_CONE, PROJECTOR_JOSEPH, PRECISION_SINGLE, error);
    for (int precision = PRECISION_MIXED; precision <= PRECISION_SINGLE; precision++)
        for (int projector = PROJECTOR_JOSEPH; projector <= PROJECTOR_FOURIER; projector++)
            ok = ok && check_projector(kernel, GEOMETRY_PARALLEL, projector, precision, error);
    return ok;
}

static bool check_kernels(const struct heat *heat, struct error *error) {
    const struct kernel_info *kernels;
    for (int i = 0; i < device_kernels(&kernels); i++)
        for (int geometry = 0; geometry < GEOMETRY_COUNT; geometry++)
            for (size_t m = 0; m < COUNT_OF(timed_methods); m++)
                if (!check_kernel(i, &kernels[i], geometry, timed_methods[m], error))
                    return false;
    return !device_stages.project || check_projectors(heat->fastest, error);
}

static bool time_kernels(struct trial *trial, struct kernel_time *times, struct error *error) {
    const struct kernel_info *kernels;
    struct error unsuited;
    for (int i = 0; i < device_kernels(&kernels); i++)
        if (kernel_serves(&kernels[i], &trial->slab.recipe, &unsuited) &&
            !time_kernel(trial, i, &kernels[i], &times[i], error))
            return false;
    return true;
}

bool heat_up(struct heat *heat, const struct device_info *info, struct error *error) {
    const struct kernel_info *kernels;
    const struct trial_shape shape = {info->trial_columns, info->trial_columns, MAX_SLAB_SLICES, PIXEL_UINT16,
                                      .aliased = true};
    const struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
    struct trial trial;
    bool ok = trial_open(&trial, &shape, &settings, error);
    memset(heat, 0, sizeof *heat);
    for (size_t m = 0; ok && m < COUNT_OF(timed_methods); m++) {
        trial.slab.recipe.method = timed_methods[m];
        ok = time_kernels(&trial, heat->times[method_rules[timed_methods[m]].by_spectra], error);
    }
    for (int i = 0; ok && i < device_kernels(&kernels); i++) {
        const struct kernel_time *time = &heat->times[0][i];
        const double rate_gups =
            time->slices > 0 && !kernels[i].outclassed ? 1e-9 / full_slab_per_slice(time) : 0;
        if (rate_gups > heat->rate_gups) {
            heat->fastest = i;
            heat->rate_gups = rate_gups;
        }
    }
    trial_close(&trial);
    return ok && check_kernels(heat, error);
}

/* A job that the device does not take is no fault here, as long as it takes filtered back-projection. */
static bool heat_job(const struct heat *heat, struct trial *trial, int method, int64_t slices,
                     struct error *error) {
    struct offer offer;
    trial->slab.recipe.method = method;
    trial->slab.recipe.slices.end = slices;
    if (!offer_for(heat, &trial->slab.recipe, &offer, error))
        return method != METHOD_FBP;
    slices = min64(slices, offer.most);
    return offer_seconds(&offer, slices) > LONGEST_SHAPE_S || trial_run(trial, offer.kernel, slices, error);
}

bool heat_shape(const struct heat *heat, int64_t columns, int64_t frames, struct error *error) {
    const struct trial_shape shape = {columns, frames, MAX_SLAB_SLICES, PIXEL_UINT16, .aliased = true};
    const struct settings settings = trial_settings(&shape, GEOMETRY_PARALLEL);
    struct trial trial;
    bool ok = trial_open(&trial, &shape, &settings, error);
    /* Thin and thick jobs may take different kernels. */
    for (size_t m = 0; ok && m < COUNT_OF(timed_methods); m++)
        ok = heat_job(heat, &trial, timed_methods[m], 1, error) &&
             heat_job(heat, &trial, timed_methods[m], MAX_SLAB_SLICES, error);
    trial_close(&trial);
    return ok;
}
