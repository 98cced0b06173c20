#include "gpu/worker/offer.h"

#include <string.h>

#include "gpu/fourier/gridding.h"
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
/* A slab with a halo takes more of the device's memory than others, until it has this many slices of its own.
 */
#define ENOUGH_BESIDE_HALO                                                                                   \
    38 /* with tv's halo, three times the 16 that the Fourier projector takes at once */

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
        return max64(
            kernel->most,
            min64(USUAL_SHARING_SLICES, round_up(2 * (int64_t)recipe->corrections.turn.reach, kernel->most)));
    const double in_time =
        LONGEST_SHARING_SLAB_S * 1e9 * heat->rate_gups / (kernel->cost * recipe_updates(recipe));
    const int64_t most = (int64_t)fmin(in_time, fmax(kernel->most, USUAL_SHARING_SLICES));
    return max64(1, most / SHARING_STEP) * SHARING_STEP;
}

/* The most slices of a slab with arrays that fit, within as little of the device as will do. */
static int64_t fitting_array_slices(const struct recipe *recipe, int kernel) {
    const struct domain *domain = &recipe->domain;
    const bool may_stay_outside = recipe->method == METHOD_CALL; /* the arrays may be the client's */
    const int64_t enough = domain->halo > 0 ? min64(ENOUGH_BESIDE_HALO, range_count(recipe->slices)) : 1;
    const int64_t most = domain->is_whole                       ? 1
                         : domain->halo > 0 || may_stay_outside ? MAX_SLAB_SLICES - 2 * domain->halo
                                                                : device_stages.most_array_slices;
    int64_t slices = 0;
    for (int room = ROOM_SHARED; room <= ROOM_ALL && slices < min64(enough, most); room++)
        for (slices = room == ROOM_SHARED || may_stay_outside ? most : min64(enough, most); slices > 0;
             slices--)
            if ((may_stay_outside ? 1 : 4 * method_floats(recipe, slices)) <=
                device_stages.array_room(recipe, kernel, slices, room))
                break;
    return slices;
}

static bool refuse_arrays(const struct recipe *recipe, int kernel, struct error *error) {
    const struct bytes_text needed = bytes_text(4 * method_floats(recipe, 1)),
                            room = bytes_text(device_stages.array_room(recipe, kernel, 1, ROOM_ALL));
    return fail(error, STATUS_NO_MEMORY, "%s, and its arrays need %s, but the device has %s for them: %s%s",
                recipe->domain.is_whole ? "the volume cannot be split" : "one slice does not fit",
                needed.text, room.text, device_stages.pin ? "raise gpu_memory, or " : "",
                recipe->domain.is_whole ? "set bin, or a smaller slice_range" : "set bin");
}

/* Of one slice, forward or back. */
static double projection_s(const struct heat *heat, const struct recipe *recipe) {
    const struct rays rays = rays_for_any(recipe, 1);
    const double updates = (double)rays.grid.width * rays.grid.height * rays.view_count;
    double seconds = updates * 1e-9 / heat->rate_gups *
                     (rays.kind == RAYS_IN_SPACE ? device_stages.walk_cost : device_stages.projection_cost);
    for (int i = 0; rays.kind == RAYS_BY_SPECTRA && i < MAX_KERNELS; i++)
        if (heat->times[1][i].slices > 0)
            seconds =
                fmin(seconds, full_slab_per_slice(&heat->times[1][i]) *
                                  gridding_work(&rays.grid, gridding_row(&rays).padded, rays.view_count));
    return seconds;
}

/* For a job that needs no back-projector, but its projector and that one's transpose. */
static bool projector_offer(const struct heat *heat, const struct recipe *recipe, struct offer *offer,
                            struct error *error) {
    const struct method *method = method_of(recipe);
    const struct domain *domain = &recipe->domain;
    const int64_t fit = fitting_array_slices(recipe, heat->fastest);
    const double slice_s = projection_s(heat, recipe) * (method->projections + method->backprojections) *
                           (double)max64(1, recipe->settings.iterations);
    const double whole_s = slice_s * (double)range_count(domain->slices);
    *offer = (struct offer){.kernel = heat->fastest,
                            .step = 1,
                            .most = fit,
                            .fixed_s = 2 * domain->halo * slice_s,
                            .slice_s = slice_s};
    if (domain->is_whole && recipe->method == METHOD_CALL)
        offer->slice_s = whole_s; /* each volume of a batch counts as one slice */
    else if (domain->is_whole)
        *offer = (struct offer){.kernel = heat->fastest,
                                .step = MAX_SLAB_SLICES,
                                .most = MAX_SLAB_SLICES,
                                .slice_s = whole_s / (double)range_count(recipe->slices),
                                .solves_whole = true};
    return fit > 0 || refuse_arrays(recipe, heat->fastest, error);
}

static bool kernel_offer(const struct heat *heat, const struct recipe *recipe, int index,
                         const struct kernel_info *kernel, struct offer *offer, struct error *error) {
    if (!kernel_serves(kernel, recipe, error))
        return false;
    const int64_t fit = method_has_arrays(recipe)
                            ? fitting_array_slices(recipe, index)
                            : min64(most_slices(heat, recipe, kernel), device_slab_limit(recipe, index));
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
    if (method_has_arrays(recipe) && !device_stages.project)
        return fail(error, STATUS_UNSUPPORTED,
                    "the device offers neither forward projection nor iterative methods");
    if (!recipe_uses_kernel(recipe))
        return projector_offer(heat, recipe, offer, error);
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
    if (recipe->corrections.halo + recipe->domain.halo > 0 || !geometry_of(recipe)->slices_are_rows)
        offer->step = offer->most;
    return true;
}
