#include "proto/plan/domain.h"

#include "proto/plan/cone.h"
#include "proto/plan/helix.h"
#include "proto/plan/poses.h"

/* What lies beyond the field finds room in a rim that makes the domain this much wider. The first is for a
 * sample that the checks take to be inside, which they do if little of it is not. */
#define INSIDE_FACTOR 1.05
#define OVERHANG_FACTOR 1.25

double domain_field_radius(const struct recipe *recipe) {
    const double left = recipe->row.axis_column + 0.5, edge = fmax(left, recipe->row.columns - left);
    return geometry_of(recipe)->slices_are_rows ? edge : free_radius_at(recipe, edge);
}

static double radius_of(const struct recipe *recipe) {
    return domain_field_radius(recipe) *
               (recipe->settings.overhang == OVERHANG_NONE ? INSIDE_FACTOR : OVERHANG_FACTOR) +
           hypot(recipe->path.middle[0], recipe->path.middle[1]);
}

/* The job's grid, grown by whole voxels until it holds that circle. */
static struct slice_grid grid_for(const struct recipe *recipe) {
    const struct slice_grid *own = &recipe->grid;
    const double furthest = FURTHEST_SHARE * recipe->cone.source, radius = fmin(radius_of(recipe), furthest);
    const int left = (int)fmax(0, floor(own->x0 + radius)), top = (int)fmax(0, floor(radius - own->y0));
    const int right = (int)fmax(own->width, floor(radius - own->x0) + 1),
              bottom = (int)fmax(own->height, floor(radius + own->y0) + 1);
    return (struct slice_grid){left + right, top + bottom, own->x0 - left, own->y0 + top,
                               fmax(radius, grid_reach(own))};
}

/* Widens `heights` by those at which one view's outermost rows pass through the domain's circle. */
static void add_heights(struct interval *heights, const struct recipe *recipe, const struct sight *sight) {
    const struct range sinograms = recipe_sinograms_for(recipe, recipe->slices);
    const double lean = fabs(recipe->cone.roll) * recipe->row.columns;
    for (int side = 0; side < 2; side++) {
        const double rows = (side ? (double)sinograms.end - 1 + lean : (double)sinograms.first - lean) -
                            recipe->cone.middle_row;
        double plane[4];
        for (int i = 0; i < 4; i++)
            plane[i] = sight->up[i] - rows * sight->depth[i];
        const double steepness = fmax(fabs(plane[2]), 1e-9),
                     middle = -plane[3] / copysign(steepness, plane[2]);
        const double spread = recipe->domain.grid.mask_radius * hypot(plane[0], plane[1]) / steepness;
        *heights =
            (struct interval){fmin(heights->low, middle - spread), fmax(heights->high, middle + spread)};
    }
}

static struct range slices_of_whole(const struct recipe *recipe, const struct motion *motion) {
    struct interval heights = {INFINITY, -INFINITY};
    for (int64_t frame = recipe->frames.first; frame < recipe->frames.end; frame++) {
        if (isnan(motion->angles_rad[frame]))
            continue;
        const struct sight sight =
            geometry_of(recipe)->sight(recipe, motion->poses ? motion->poses + POSE_NUMBERS * frame : NULL,
                                       helix_angle(recipe, motion->angles_rad[frame], frame));
        add_heights(&heights, recipe, &sight);
    }
    const struct range own = recipe->slices;
    /* A plate lies inside its volume. Rays that run along z still cross this much beyond the slices. */
    const double far = recipe->domain.grid.mask_radius + recipe->cone.rows / recipe->cone.gain;
    const struct interval bounds = recipe_is_laminography(recipe)
                                       ? (struct interval){0, (double)recipe->settings.slices}
                                       : (struct interval){(double)own.first - far, (double)own.end + far};
    const double first = fmax(bounds.low, floor(heights.low - recipe->cone.z0)),
                 end = fmin(bounds.high, ceil(heights.high - recipe->cone.z0) + 1);
    return (struct range){(int64_t)fmin(first, (double)own.first), (int64_t)fmax(end, (double)own.end)};
}

void domain_plan(struct recipe *recipe, const struct motion *motion) {
    struct domain *domain = &recipe->domain;
    domain->has_rim =
        domain->is_whole || (recipe->settings.iterations > 0 && !method_rules[recipe->method].keeps_to_slice);
    domain->grid = domain->has_rim ? grid_for(recipe) : recipe->grid;
    if (domain->is_whole)
        domain->slices = slices_of_whole(recipe, motion);
}

struct range domain_slices_for(const struct recipe *recipe, struct range slices) {
    return recipe->domain.is_whole ? recipe->domain.slices : recipe_sinograms_for(recipe, slices);
}
