/* The recipe of a forward projection. Its scan holds a volume, and its slices are sinograms. */
#include <inttypes.h>
#include <math.h>

#include "proto/plan/recipe.h"

static bool check_settings(const struct settings *settings, struct error *error) {
    static const char *const taken[] = {"center", "rows",        "rotation",     "precision", "pixel_size",
                                        "unit",   "output_type", "output_range", NULL};
    struct settings defaults;
    fields_set_defaults(settings_table, &defaults);
    json_t *given = fields_to_json(settings_table, settings),
           *usual = fields_to_json(settings_table, &defaults);
    for (const char *const *name = taken; *name; name++)
        json_object_del(given, *name);
    const struct field *field = settings_table;
    for (const json_t *value; field->name; field++)
        if ((value = json_object_get(given, field->name)) &&
            !json_equal(value, json_object_get(usual, field->name)))
            break;
    json_decref(given);
    json_decref(usual);
    if (settings->beam == BEAM_CONE)
        return fail(error, STATUS_UNSUPPORTED,
                    "forward projection is for a parallel beam, not for beam cone");
    char list[256];
    choices_describe(taken, list, sizeof list);
    return !field->name || fail(error, STATUS_INVALID,
                                "a projection does not take the setting %s, but only %s", field->name, list);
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
    recipe->projects = true;
    recipe->settings.center = isnan(given->center) ? (double)(columns - 1) / 2 : given->center;
    recipe->grid = (struct slice_grid){(int)columns, (int)frames, 0, 0, INFINITY};
    recipe->row = (struct row_layout){.columns = (int)volume->columns};
    return true;
}
