/* A parallel beam about an upright axis: a cone whose source is infinitely far away. */
#include "proto/plan/geometry.h"

static bool begin(struct recipe *recipe, struct error *error) {
    const struct settings *settings = &recipe->settings;
    recipe->slices =
        (struct range){settings->rows.first / settings->bin, divide_up(settings->rows.end, settings->bin)};
    recipe->voxel_size_m = settings->pixel_size * (double)settings->bin;
    recipe->cone = (struct cone){.rows = (int)divide_up(recipe->scan.rows, settings->bin),
                                 .source = INFINITY,
                                 .focal_columns = INFINITY,
                                 .focal_rows = INFINITY,
                                 .scale = 1};
    return settings->weighting != WEIGHTING_PARKER ||
           fail(error, STATUS_INVALID, "weighting parker applies only to a cone: set beam, or leave it out");
}

static int64_t voxels_for(const struct recipe *recipe, int64_t columns) {
    (void)recipe;
    return columns;
}

static bool weigh(struct recipe *recipe, struct arcs arcs, double overlap, struct error *error) {
    if (!recipe_try_offset(recipe, arcs.planned, overlap, error))
        return false;
    recipe->weighs_full_turn = recipe->settings.weighting == WEIGHTING_OFFSET;
    recipe->settings.weighting = recipe->weighs_full_turn ? WEIGHTING_OFFSET : WEIGHTING_UNIFORM;
    return true;
}

static struct range sinograms_for(const struct recipe *recipe, struct range slices) {
    (void)recipe;
    return slices;
}

static struct shadow shadow(const struct recipe *recipe, const struct view *view, const struct sight *sight,
                            double x, double y, int64_t slice) {
    (void)sight;
    const double radius = recipe->grid.mask_radius;
    return (struct shadow){x * view->cos + y * view->sin, (double)slice, x * x + y * y <= radius * radius};
}

static double exemplify(struct settings *settings, int64_t columns) {
    (void)settings, (void)columns;
    return M_PI;
}

const struct geometry parallel_geometry = {.name = "a parallel beam",
                                           .slices_are_rows = true,
                                           .begin = begin,
                                           .voxels_for = voxels_for,
                                           .weigh = weigh,
                                           .sinograms_for = sinograms_for,
                                           .shadow = shadow,
                                           .exemplify = exemplify};
