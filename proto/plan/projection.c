/* The recipe of a forward projection. Its scan holds a volume, and its slices are sinograms. */
#include <inttypes.h>
#include <math.h>

#include "proto/plan/geometry.h"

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
    settings.projector = PROJECTOR_JOSEPH;
    if (!method_check(METHOD_PROJECT, geometry_for(given, false), given, error) ||
        !settings_check_taken(given, FOR_PROJECTION, "a projection", error) ||
        !recipe_begin(recipe, &settings, volume, error))
        return false;
    columns = columns > 0 ? columns : volume->columns;
    recipe->method = METHOD_PROJECT;
    recipe->projected_views = (int)frames;
    recipe->settings.center = isnan(given->center) ? (double)(columns - 1) / 2 : given->center;
    recipe->settings.projector = given->projector;
    recipe->domain.grid = recipe->grid =
        (struct slice_grid){(int)volume->columns, (int)volume->frames, -(double)(volume->columns - 1) / 2,
                            (double)(volume->frames - 1) / 2, INFINITY};
    recipe->row = (struct row_layout){.columns = (int)columns};
    return true;
}
