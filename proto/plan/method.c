/* What the plan knows of each method. */
#include <string.h>

#include "proto/plan/geometry.h"

const struct method_rules method_rules[] = {
    [METHOD_FBP] = {.name = "method fbp", .geometries = ~0U},
    [METHOD_SIRT] = {.name = "method sirt",
                     .geometries = ~0U,
                     .takes = ONLY_ITERATIVE | ONLY_BOUNDED,
                     .iterations = 100,
                     .projects = true,
                     .keeps_to_slice = true},
    [METHOD_CGLS] = {.name = "method cgls",
                     .geometries = ~0U,
                     .takes = ONLY_ITERATIVE,
                     .iterations = 20,
                     .projects = true,
                     .keeps_to_slice = true},
    [METHOD_FOURIER] = {.name = "method fourier", .geometries = FOR_PARALLEL, .by_spectra = true},
    [METHOD_TV] = {.name = "method tv",
                   .geometries = ~0U,
                   .takes = ONLY_ITERATIVE | ONLY_BOUNDED | ONLY_TV,
                   .iterations = 60,
                   .projects = true,
                   .halo = 5},
    [METHOD_PROJECT] = {.name = "a job's forward projection",
                        .geometries = FOR_PARALLEL,
                        .takes = ONLY_ITERATIVE,
                        .projects = true},
    [METHOD_CALL] = {.name = "a projector", .geometries = ~0U, .takes = ONLY_ITERATIVE, .projects = true},
};

static bool iterates_with_kernel(int method, int geometry, const struct settings *settings) {
    return method_rules[method].keeps_to_slice && geometry == GEOMETRY_PARALLEL &&
           settings->projector == PROJECTOR_JOSEPH;
}

bool recipe_iterates_with_kernel(const struct recipe *recipe) {
    return iterates_with_kernel(recipe->method, recipe->geometry, &recipe->settings);
}

bool recipe_uses_kernel(const struct recipe *recipe) {
    return !method_rules[recipe->method].projects || recipe_iterates_with_kernel(recipe);
}

static bool refuse_setting(const struct field *field, int method, struct error *error) {
    const char *takers[METHOD_COUNT] = {0};
    int count = 0;
    for (int other = 0; other < METHOD_PROJECT; other++)
        if (method_rules[other].takes & field->flags)
            takers[count++] = setting_choice("method", other);
    char list[128];
    choices_describe(takers, list, sizeof list);
    return fail(error, STATUS_INVALID, "%s applies only to method %s, not to %s", field->name, list,
                setting_choice("method", method));
}

bool method_check(int method, int geometry, const struct settings *settings, struct error *error) {
    const struct method_rules *rules = &method_rules[method];
    const struct field *field = settings_find_given(settings, ONLY_SOME_METHODS, rules->takes);
    if (field)
        return refuse_setting(field, settings->method, error);
    if (rules->keeps_to_slice && geometry == GEOMETRY_PARALLEL && strcmp(settings->roi, "all") != 0)
        return fail(error, STATUS_UNSUPPORTED,
                    "%s takes no roi: it must solve for all that the rays pass through. Method tv takes one",
                    rules->name);
    if (rules->by_spectra && settings->interpolation != INTERPOLATION_LINEAR)
        return fail(error, STATUS_UNSUPPORTED, "%s takes no interpolation: its own is band-limited",
                    rules->name);
    const bool names_kernel = strcmp(settings->kernel, "auto") != 0;
    if (rules->projects && !iterates_with_kernel(method, geometry, settings) &&
        (names_kernel || settings->interpolation != INTERPOLATION_LINEAR))
        return fail(error, STATUS_UNSUPPORTED,
                    "%s takes no %s here: it back-projects by its projector's transpose", rules->name,
                    names_kernel ? "kernel" : "interpolation");
    const bool by_fourier = settings->projector == PROJECTOR_FOURIER;
    const unsigned taken = by_fourier ? FOR_PARALLEL : rules->geometries;
    return taken >> geometry & 1 || fail(error, STATUS_UNSUPPORTED, "%s is for %s, not for %s",
                                         by_fourier ? "projector fourier" : rules->name,
                                         geometries[__builtin_ctz(taken)]->name, geometries[geometry]->name);
}
