#include "gpu/worker/offer.h"

#include <string.h>

#include "gpu/methods/method.h"
#include "proto/plan/geometry.h"

/* A job gives up this much time for a kernel that is more exact than the texture unit, and as much for the
 * one that a whole volume would get, so that a few trial rows come out as they will in the volume. */
#define NEGLIGIBLE_S 1e-3
/* Where slices share their sinograms, a slab is made thick, in multiples of the first number, but is cut to
 * last about as long as the last. */
#define SHARING_STEP 16
#define USUAL_SHARING_SLICES 32
#define LONGEST_SHARING_SLAB_S 3.0

double offer_seconds(const struct offer *offer, int64_t slices) {
    return (double)divide_up(slices, offer->most) * offer->fixed_s +
           (double)round_up(slices, offer->step) * offer->slice_s;
}

static const char *path_words(const struct recipe *recipe) {
    return FOR_FREE >> recipe->geometry & 1 ? " with a tilt, a helix or poses" : "";
}

bool kernel_serves(const struct kernel_info *kernel, const struct recipe *recipe, struct error *error) {
    const struct settings *settings = &recipe->settings;
    if (kernel->missing)
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s %s", kernel->name, kernel->missing);
    if (!(kernel->geometries >> recipe->geometry & 1))
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer beam %s%s", kernel->name,
                    setting_choice("beam", settings->beam), path_words(recipe));
    if (settings->precision == PRECISION_SINGLE && !kernel->single)
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer precision single", kernel->name);
    if (!(kernel->interpolations &
          (method_rules[recipe->method].by_spectra ? BY_SPECTRA : ALL_INTERPOLATIONS)))
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer %s", kernel->name,
                    method_rules[recipe->method].name);
    if (!(kernel->interpolations >> recipe_interpolation(recipe) & 1))
        return fail(error, STATUS_UNSUPPORTED, "the kernel %s does not offer interpolation %s", kernel->name,
                    setting_choice("interpolation", settings->interpolation));
    return true;
}

/* Heat-up times parallel back-projection alone. The rest is reckoned from it, until the scheduler has seen
 * it. */
static struct kernel_time time_for(const struct heat *heat, const struct recipe *recipe, int index,
                                   const struct kernel_info *kernel, int64_t slices) {
    const struct geometry *geometry = geometry_of(recipe);
    const struct method *method = method_of(recipe);
    const double best = 1e-9 / heat->rate_gups, times = (double)max64(1, recipe->settings.iterations);
    struct kernel_time back = heat->times[method_rules[recipe->method].by_spectra][index];
    if (!geometry->slices_are_rows)
        back = (struct kernel_time){0, geometry->overhead_slices * kernel->cost * best, kernel->cost * best};
    else if (slices > back.slices)
        back = (struct kernel_time){.per_slice = full_slab_per_slice(&back)};
    const double forward = method->projections * device_stages.projection_cost * best;
    return (struct kernel_time){.fixed = times * method->backprojections * back.fixed,
                                .per_slice = times * (method->backprojections * back.per_slice + forward)};
}

static int64_t most_slices(const struct heat *heat, const struct recipe *recipe,
                           const struct kernel_info *kernel) {
    if (geometry_of(recipe)->slices_are_rows)
        return method_floats(recipe) > 0
                   ? device_stages.most_array_slices
                   : max64(kernel->most,
                           min64(USUAL_SHARING_SLICES,
                                 round_up(2 * (int64_t)recipe->corrections.turn.reach, kernel->most)));
    const double in_time =
        LONGEST_SHARING_SLAB_S * 1e9 * heat->rate_gups / (kernel->cost * recipe_updates(recipe));
    const int64_t most = (int64_t)fmin(in_time, fmax(kernel->most, USUAL_SHARING_SLICES));
    return max64(1, most / SHARING_STEP) * SHARING_STEP;
}

static bool kernel_offer(const struct heat *heat, const struct recipe *recipe, int index,
                         const struct kernel_info *kernel, struct offer *offer, struct error *error) {
    if (!kernel_serves(kernel, recipe, error))
        return false;
    const int64_t fit =
        min64(most_slices(heat, recipe, kernel), device_slab_limit(recipe, index, method_floats(recipe)));
    if (fit == 0)
        return fail(error, STATUS_NO_MEMORY,
                    "one slice does not fit the device's memory with the kernel %s: raise gpu_memory",
                    kernel->name);
    const struct kernel_time time =
        time_for(heat, recipe, index, kernel, min64(fit, range_count(recipe->slices)));
    const double updates = heat_work(recipe);
    *offer = (struct offer){.kernel = index,
                            .step = kernel->step,
                            .most = fit > kernel->step ? fit / kernel->step * kernel->step : fit,
                            .fixed_s = time.fixed * updates,
                            .slice_s = time.per_slice * updates};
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

static bool choose(const struct heat *heat, const struct recipe *recipe, struct offer *offer,
                   struct error *error) {
    if (method_floats(recipe) > 0 && !device_stages.project)
        return fail(error, STATUS_UNSUPPORTED,
                    "the device offers neither forward projection nor iterative methods");
    if (strcmp(recipe->settings.kernel, "auto") != 0)
        return named_offer(heat, recipe, offer, error);
    const struct kernel_info *kernels;
    const int count = device_kernels(&kernels);
    double best = INFINITY;
    error_set(error, STATUS_UNSUPPORTED,
              "no kernel of the device offers beam %s%s with interpolation %s and precision %s",
              setting_choice("beam", recipe->settings.beam), path_words(recipe),
              setting_choice("interpolation", recipe->settings.interpolation),
              setting_choice("precision", recipe->settings.precision));
    if (method_rules[recipe->method].by_spectra)
        error_set(error, STATUS_UNSUPPORTED, "no kernel of the device offers %s",
                  method_rules[recipe->method].name);
    for (int i = 0; i < count; i++) {
        struct offer candidate;
        struct error unsuited; /* is no news with auto, unlike a want of memory */
        if (kernels[i].outclassed || !kernel_serves(&kernels[i], recipe, &unsuited) ||
            !kernel_offer(heat, recipe, i, &kernels[i], &candidate, error))
            continue;
        const double seconds =
            offer_seconds(&candidate, range_count(recipe->slices)) +
            NEGLIGIBLE_S * ((kernels[i].tolerance > 1e-3) + (i != heat->fastest) +
                            (kernels[i].single && method_rules[recipe->method].by_spectra));
        if (seconds < best) {
            best = seconds;
            *offer = candidate;
        }
    }
    return best < INFINITY;
}

bool offer_for(const struct heat *heat, const struct recipe *recipe, struct offer *offer,
               struct error *error) {
    if (!choose(heat, recipe, offer, error))
        return false;
    offer->takes_turns = method_of(recipe)->iterate != NULL;
    /* Every slab pays for its neighbouring rows, so slabs are not to be cut thinner than they must be. */
    if (recipe->corrections.halo > 0 || !geometry_of(recipe)->slices_are_rows)
        offer->step = offer->most;
    return true;
}
