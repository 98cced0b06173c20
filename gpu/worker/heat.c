#include "gpu/worker/heat.h"

#include <string.h>

#include "gpu/algebra.h"
#include "gpu/worker/reference.h"
#include "gpu/worker/trial.h"

#define SETTLED_SHARE 0.05
#define MOST_RUNS 8
#define KNOWN_SLICES 3
#define KNOWN_SAMPLES 500
#define TIMED_STEPS 4 /* no kernel shares work among more steps of slices */
/* A job gives up this much time for a kernel that is more exact than the texture unit, and as much for the
 * one that a whole volume would get, so that a few trial rows come out as they will in the volume. */
#define NEGLIGIBLE_S 1e-3
/* A shape's heat-up leaves out a slab that would take longer than this. */
#define LONGEST_SHAPE_S 1.0
/* A cone's slab also filters rows for its neighbours' sake, at about the cost of this many slices. */
#define CONE_OVERHEAD_SLICES 8
/* So it is made thick, in multiples of the first number, but is cut to last about as long as the last. */
#define CONE_STEP 16
#define USUAL_CONE_SLICES 32
#define LONGEST_CONE_SLAB_S 3.0

static int first_interpolation(const struct kernel_info *kernel) {
    return __builtin_ctz(kernel->interpolations);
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
    trial->slab.recipe.settings.interpolation = first_interpolation(kernel);
    const int64_t few = kernel->step, wanted = min64(kernel->most, TIMED_STEPS * few);
    const int64_t many = min64(wanted, device_slab_limit(&trial->slab.recipe, index)) / few * few;
    if (many == 0)
        return fail(error, STATUS_NO_MEMORY, "the device has too little memory for the kernel %s",
                    kernel->name);
    const double updates = recipe_updates(&trial->slab.recipe);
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
        const double wrong = (slab->recipe.projects ? reference_projection_error : reference_error)(
            slab, slice, slab->out[slice], KNOWN_SAMPLES);
        if (!(wrong <= tolerance))
            return fail(error, STATUS_DEVICE, "the kernel %s is off a known answer by %.2g; %.2g is allowed",
                        name, wrong, tolerance);
    }
    return true;
}

static bool check_kernel(int index, const struct kernel_info *kernel, int beam, struct error *error) {
    const struct trial_shape shape = {45, beam == BEAM_CONE ? 12 : 21, KNOWN_SLICES, PIXEL_UINT16, false};
    struct settings settings = beam == BEAM_CONE ? trial_cone_settings(&shape) : trial_settings(&shape);
    settings.interpolation = first_interpolation(kernel);
    struct trial trial;
    const bool ok = trial_open(&trial, &shape, &settings, error) &&
                    check_trial(&trial, index, kernel->name, kernel->tolerance, error);
    trial_close(&trial);
    return ok;
}

static bool check_projection(int index, int precision, struct error *error) {
    const struct trial_shape shape = {45, 21, KNOWN_SLICES, PIXEL_FLOAT32, false};
    struct settings settings;
    fields_set_defaults(settings_table, &settings);
    settings.precision = precision;
    struct trial trial;
    const bool ok =
        trial_open_projection(&trial, &shape, &settings, 7, error) &&
        check_trial(&trial, index, "for forward projection", projection_tolerance(precision), error);
    trial_close(&trial);
    return ok;
}

/* What heat-up does not time. */
static bool check_the_rest(const struct heat *heat, struct error *error) {
    const struct kernel_info *kernels;
    for (int i = 0; i < device_kernels(&kernels); i++)
        if (!kernels[i].missing && kernels[i].beams & FOR_CONE &&
            !check_kernel(i, &kernels[i], BEAM_CONE, error))
            return false;
    return !device_algebra() || (check_projection(heat->fastest, PRECISION_MIXED, error) &&
                                 check_projection(heat->fastest, PRECISION_SINGLE, error));
}

static double full_slab_per_slice(const struct kernel_time *time) {
    return time->fixed / (double)time->slices + time->per_slice;
}

bool heat_up(struct heat *heat, const struct device_info *info, struct error *error) {
    const struct kernel_info *kernels;
    const int count = device_kernels(&kernels);
    const struct trial_shape shape = {info->trial_columns, info->trial_columns, MAX_SLAB_SLICES, PIXEL_UINT16,
                                      .aliased = true};
    const struct settings settings = trial_settings(&shape);
    struct trial trial;
    bool ok = trial_open(&trial, &shape, &settings, error);
    memset(heat, 0, sizeof *heat);
    for (int i = 0; ok && i < count; i++) {
        if (kernels[i].missing || !(kernels[i].beams & FOR_PARALLEL))
            continue;
        ok = time_kernel(&trial, i, &kernels[i], &heat->times[i], error) &&
             check_kernel(i, &kernels[i], BEAM_PARALLEL, error);
        const double rate_gups =
            ok && !kernels[i].outclassed ? 1e-9 / full_slab_per_slice(&heat->times[i]) : 0;
        if (rate_gups > heat->rate_gups) {
            heat->fastest = i;
            heat->rate_gups = rate_gups;
        }
    }
    trial_close(&trial);
    return ok && check_the_rest(heat, error);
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
        struct offer offer = {.step = 1, .most = 1};
        trial.slab.recipe.slices.end = slices;
        ok = heat_offer(heat, &trial.slab.recipe, &offer, error);
        if (ok && offer_seconds(&offer, min64(slices, offer.most)) <= LONGEST_SHAPE_S)
            ok = trial_run(&trial, offer.kernel, min64(slices, offer.most), error);
    }
    trial_close(&trial);
    return ok;
}

bool kernel_serves(const struct kernel_info *kernel, const struct settings *settings, struct error *error) {
    if (kernel->missing)
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s %s", kernel->name, kernel->missing);
    if (!(kernel->beams >> settings->beam & 1))
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer beam %s", kernel->name,
                    setting_choice("beam", settings->beam));
    if (settings->precision == PRECISION_SINGLE && !kernel->single)
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer precision single", kernel->name);
    if (!(kernel->interpolations >> settings->interpolation & 1))
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer interpolation %s", kernel->name,
                    setting_choice("interpolation", settings->interpolation));
    return true;
}

/* Heat-up times parallel back-projection alone. The rest is reckoned from it, until the scheduler has seen
 * it. */
static struct kernel_time time_for(const struct heat *heat, const struct recipe *recipe, int index,
                                   const struct kernel_info *kernel, int64_t slices) {
    const double best = 1e-9 / heat->rate_gups;
    if (recipe->settings.beam == BEAM_CONE)
        return (struct kernel_time){0, CONE_OVERHEAD_SLICES * kernel->cone_cost * best,
                                    kernel->cone_cost * best};
    struct kernel_time time = heat->times[index];
    if (slices > time.slices)
        time = (struct kernel_time){.per_slice = full_slab_per_slice(&time)};
    if (recipe_is_filtered(recipe))
        return time;
    const double forward = device_algebra()->projection_cost * best,
                 times = (double)recipe->settings.iterations;
    return recipe->projects ? (struct kernel_time){.per_slice = forward}
                            : (struct kernel_time){0, times * time.fixed, times * (time.per_slice + forward)};
}

static int64_t most_slices(const struct heat *heat, const struct recipe *recipe,
                           const struct kernel_info *kernel) {
    if (recipe->settings.beam == BEAM_PARALLEL)
        return recipe_is_filtered(recipe) ? kernel->most : device_algebra()->most_slices;
    const double in_time =
        LONGEST_CONE_SLAB_S * 1e9 * heat->rate_gups / (kernel->cone_cost * recipe_updates(recipe));
    const int64_t most = (int64_t)fmin(in_time, fmax(kernel->most, USUAL_CONE_SLICES));
    return max64(1, most / CONE_STEP) * CONE_STEP;
}

static bool kernel_offer(const struct heat *heat, const struct recipe *recipe, int index,
                         const struct kernel_info *kernel, struct offer *offer, struct error *error) {
    if (!kernel_serves(kernel, &recipe->settings, error))
        return false;
    const int64_t fit = min64(most_slices(heat, recipe, kernel), device_slab_limit(recipe, index));
    if (fit == 0)
        return fail(error, STATUS_NO_MEMORY,
                    "one slice does not fit the device's memory with the kernel %s: raise gpu_memory",
                    kernel->name);
    const struct kernel_time time =
        time_for(heat, recipe, index, kernel, min64(fit, range_count(recipe->slices)));
    const double updates = recipe_updates(recipe);
    *offer = (struct offer){index, kernel->step, fit > kernel->step ? fit / kernel->step * kernel->step : fit,
                            time.fixed * updates, time.per_slice * updates};
    return true;
}

static bool named_offer(const struct heat *heat, const struct recipe *recipe, struct offer *offer,
                        struct error *error) {
    const struct kernel_info *kernels;
    const int count = device_kernels(&kernels);
    const char *names[MAX_KERNELS + 2] = {"auto"};
    for (int i = 0, listed = 1; i < count; i++) {
        if (strcmp(recipe->settings.kernel, kernels[i].name) == 0)
            return kernel_offer(heat, recipe, i, &kernels[i], offer, error);
        if (!kernels[i].missing)
            names[listed++] = kernels[i].name;
    }
    char list[256];
    choices_describe(names, list, sizeof list);
    return fail(error, STATUS_UNSUPPORTED, "kernel must be %s, not '%s'", list, recipe->settings.kernel);
}

bool heat_offer(const struct heat *heat, const struct recipe *recipe, struct offer *offer,
                struct error *error) {
    if (!recipe_is_filtered(recipe) && !device_algebra())
        return fail(error, STATUS_UNSUPPORTED,
                    "the device offers neither forward projection nor iterative methods");
    if (strcmp(recipe->settings.kernel, "auto") != 0)
        return named_offer(heat, recipe, offer, error);
    const struct kernel_info *kernels;
    const int count = device_kernels(&kernels);
    double best = INFINITY;
    error_set(error, STATUS_UNSUPPORTED,
              "no kernel of the device offers beam %s with interpolation %s and precision %s",
              setting_choice("beam", recipe->settings.beam),
              setting_choice("interpolation", recipe->settings.interpolation),
              setting_choice("precision", recipe->settings.precision));
    for (int i = 0; i < count; i++) {
        struct offer candidate;
        struct error unsuited; /* is no news with auto, unlike a want of memory */
        if (kernels[i].outclassed || !kernel_serves(&kernels[i], &recipe->settings, &unsuited) ||
            !kernel_offer(heat, recipe, i, &kernels[i], &candidate, error))
            continue;
        const double seconds = offer_seconds(&candidate, range_count(recipe->slices)) +
                               NEGLIGIBLE_S * ((kernels[i].tolerance > 1e-3) + (i != heat->fastest));
        if (seconds < best) {
            best = seconds;
            *offer = candidate;
        }
    }
    return best < INFINITY;
}
