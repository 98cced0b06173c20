/* The recipe of a forward projection. Its scan holds a volume, and its slices are sinograms. */
#include <inttypes.h>
#include <math.h>

#include "proto/plan/geometry.h"

static bool check_settings(const struct settings *settings, struct error *error) {
    const struct field *given = settings_find_given(settings, 0, FOR_PROJECTION);
    char taken[256] = "";
    int used = 0;
    for (const struct field *field = settings_table; field->name; field++)
        if (field->flags & FOR_PROJECTION)
            used += snprintf(taken + used, sizeof taken - (size_t)used, used ? ", %s" : "%s", field->name);
    return method_check(METHOD_PROJECT, geometry_for(settings, false), settings, error) &&
           (!given || fail(error, STATUS_INVALID, "a projection does not take the setting %s, but only %s",
                           given->name, taken));
}

bool recipe_begin_projection(struct recipe *recipe, const struct settings *given,
                             const struct scan_shape *volume, int64_t frames, int64_t columns,
                             struct error *error) {
    if (frames < 1 || frames > MAX_JOB_FRAMES || volume->frames > MAX_JOB_FRAMES)
        return fail(error, frames < 1 ? STATUS_INVALID : STATUS_LIMIT,
                    "a projection takes 1 to %d angles, and slices with no more rows than that; not %" PRId64
                    " and %" PRId64,
                    MAX_JOB_FRAMES, frames, volume->frames);
    struct settings settings = *given;
    settings.values = VALUES_ATTENUATION;
    settings.center = NAN; /* it is the detector's, not the volume's */
    if (!check_settings(given, error) || !recipe_begin(recipe, &settings, volume, error))
        return false;
    columns = columns > 0 ? columns : volume->columns;
    recipe->method = METHOD_PROJECT;
    recipe->projected_views = (int)frames;
    recipe->settings.center = isnan(given->center) ? (double)(columns - 1) / 2 : given->center;
    recipe->grid =
        (struct slice_grid){(int)volume->columns, (int)volume->frames, -(double)(volume->columns - 1) / 2,
                            (double)(volume->frames - 1) / 2, INFINITY};
    recipe->row = (struct row_layout){.columns = (int)columns};
    return true;
}
