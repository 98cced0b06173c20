#include "gpu/heat.h"

#include <string.h>

#include "gpu/reference.h"
#include "gpu/trial.h"

#define SETTLED_SHARE 0.05
#define MOST_RUNS 8
/* A job takes the more exact of two kernels when that costs it less than this. */
#define NEGLIGIBLE_S 1e-3
/* A shape's heat-up leaves out a slab that would take longer than this. */
#define LONGEST_SHAPE_S 1.0

static struct settings settings_for(const struct trial_shape *shape, const struct kernel_info *kernel) {
    struct settings settings = trial_settings(shape);
    settings.interpolation = __builtin_ctz(kernel->interpolations);
    return settings;
}

static bool settle(struct trial *trial, int kernel, int64_t slices, double *seconds, struct error *error) {
    double previous = INFINITY;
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

static bool time_kernel(int index, const struct kernel_info *kernel, int64_t columns,
                        struct kernel_time *time, struct error *error) {
    const struct trial_shape shape = {columns, columns, kernel->most, PIXEL_UINT16, .aliased = true};
    const struct settings settings = settings_for(&shape, kernel);
    struct trial trial;
    bool ok = trial_open(&trial, &shape, &settings, error);
    const int64_t fit = ok ? min64(kernel->most, device_slab_limit(&trial.slab.recipe, index)) : 0;
    const int64_t many = fit / kernel->step * kernel->step, few = kernel->step;
    if (ok && many == 0)
        ok =
            fail(error, STATUS_NO_MEMORY, "the device has too little memory for the kernel %s", kernel->name);
    double many_s, few_s;
    ok = ok && settle(&trial, index, many, &many_s, error) && settle(&trial, index, few, &few_s, error);
    if (ok) {
        const double updates = recipe_updates(&trial.slab.recipe), even = many_s / (double)many;
        const double slope = many > few ? (many_s - few_s) / (double)(many - few) : even;
        const double per_slice = fmin(even, fmax(slope, even / 4));
        *time = (struct kernel_time){(many_s - per_slice * (double)many) / updates, per_slice / updates};
    }
    trial_close(&trial);
    return ok;
}

static bool check_kernel(int index, const struct kernel_info *kernel, struct error *error) {
    const struct trial_shape shape = {75, 37, 3, PIXEL_UINT16, .aliased = false};
    const struct settings settings = settings_for(&shape, kernel);
    struct trial trial;
    bool ok = trial_open(&trial, &shape, &settings, error);
    if (ok)
        trial_poison(&trial);
    ok = ok && trial_run(&trial, index, shape.slices, error);
    for (int64_t slice = 0; ok && slice < shape.slices; slice++) {
        const double wrong = reference_error(&trial.slab, slice, trial.slab.out[slice], 500);
        if (!(wrong <= kernel->tolerance))
            ok = fail(error, STATUS_DEVICE, "the kernel %s is off a known answer by %.2g; %.2g is allowed",
                      kernel->name, wrong, kernel->tolerance);
    }
    trial_close(&trial);
    return ok;
}

bool heat_up(struct heat *heat, const struct device_info *info, struct error *error) {
    const struct kernel_info *kernels;
    const int count = device_kernels(&kernels);
    memset(heat, 0, sizeof *heat);
    for (int i = 0; i < count; i++) {
        struct kernel_time *time = &heat->times[i];
        if (kernels[i].missing)
            continue;
        if (!time_kernel(i, &kernels[i], info->trial_columns, time, error) ||
            !check_kernel(i, &kernels[i], error))
            return false;
        heat->rate_gups = fmax(heat->rate_gups, 1e-9 / (time->fixed / kernels[i].most + time->per_slice));
    }
    return true;
}

static double offer_seconds(const struct offer *offer, int64_t slices) {
    return (double)divide_up(slices, offer->most) * offer->fixed_s +
           (double)round_up(slices, offer->step) * offer->slice_s;
}

bool heat_shape(const struct heat *heat, int64_t columns, int64_t frames, struct error *error) {
    const struct trial_shape shape = {columns, frames, MAX_SLAB_SLICES, PIXEL_UINT16, .aliased = true};
    const struct settings settings = trial_settings(&shape);
    struct trial trial;
    bool ok = trial_open(&trial, &shape, &settings, error);
    /* Thin and thick jobs may take different kernels. */
    for (int64_t slices = 1; ok && slices <= MAX_SLAB_SLICES; slices *= MAX_SLAB_SLICES) {
        struct offer offer = {0};
        trial.slab.recipe.slices.end = slices;
        ok = heat_offer(heat, &trial.slab.recipe, &offer, error);
        if (ok && offer_seconds(&offer, min64(slices, offer.most)) <= LONGEST_SHAPE_S)
            ok = trial_run(&trial, offer.kernel, min64(slices, offer.most), error);
    }
    trial_close(&trial);
    return ok;
}

static bool kernel_offer(const struct heat *heat, const struct recipe *recipe, int index,
                         const struct kernel_info *kernel, struct offer *offer, struct error *error) {
    const struct settings *settings = &recipe->settings;
    if (kernel->missing)
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s %s", kernel->name, kernel->missing);
    if (settings->precision == PRECISION_SINGLE && !kernel->single)
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer precision single", kernel->name);
    if (!(kernel->interpolations >> settings->interpolation & 1))
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer interpolation %s", kernel->name,
                    fields_find(settings_table, "interpolation")->choices[settings->interpolation]);
    const int64_t fit = min64(kernel->most, device_slab_limit(recipe, index));
    if (fit == 0)
        return fail(error, STATUS_NO_MEMORY,
                    "one slice does not fit the device's memory with the kernel %s: raise gpu_memory",
                    kernel->name);
    const double updates = recipe_updates(recipe);
    *offer = (struct offer){index, kernel->step, fit > kernel->step ? fit / kernel->step * kernel->step : fit,
                            heat->times[index].fixed * updates, heat->times[index].per_slice * updates};
    return true;
}

bool heat_offer(const struct heat *heat, const struct recipe *recipe, struct offer *offer,
                struct error *error) {
    const struct kernel_info *kernels;
    const int count = device_kernels(&kernels);
    const char *wanted = recipe->settings.kernel, *names[MAX_KERNELS + 1] = {0};
    double best = INFINITY;
    error->status = STATUS_OK;
    for (int i = 0; i < count; i++) {
        struct offer candidate;
        names[i] = kernels[i].name;
        const bool considered =
            strcmp(wanted, "auto") == 0 ? !kernels[i].outclassed : strcmp(wanted, names[i]) == 0;
        if (!considered || !kernel_offer(heat, recipe, i, &kernels[i], &candidate, error))
            continue;
        const double seconds = offer_seconds(&candidate, range_count(recipe->slices)) +
                               (kernels[i].tolerance > 1e-3 ? NEGLIGIBLE_S : 0);
        if (seconds < best) {
            best = seconds;
            *offer = candidate;
        }
    }
    if (best == INFINITY && error->status == STATUS_OK) {
        char list[256];
        choices_describe(names, list, sizeof list);
        error_set(error, STATUS_UNSUPPORTED, "kernel must be auto, %s, not '%s'", list, wanted);
    }
    return best < INFINITY;
}
