/* A cone beam on a circle about an upright axis. docs/cone.md describes it. */

#include "proto/plan/cone.h"

#include <inttypes.h>
#include <math.h>

#include "proto/plan/feldkamp.h"
#include "proto/plan/flip.h"

#define WIDEST_ARC_DEGREES 120.0

/* Views that leave a gap wider than this, and than WEDGE_STEPS, are a short scan. */
#define SHORT_SCAN_GAP_DEGREES 5.0
/* An arc may fall this short of what it needs, since users round their angles. */
#define ARC_SLACK_DEGREES 0.1
/* With a warning, it may be this many steps short: scanners stop at the last whole one. */
#define ARC_SLACK_STEPS 2
/* No slice projects further from the axis than the widest one's corner does in a parallel beam. */
#define FURTHEST_COLUMNS (M_SQRT1_2 * MAX_SLICE_WIDTH)

static double degrees(double angle_rad) {
    return angle_rad * 180 / M_PI;
}

static bool check_settings(const struct settings *settings, struct error *error) {
    const char *missing = isnan(settings->source_axis)       ? "source_axis, such as 100mm"
                          : isnan(settings->source_detector) ? "source_detector, such as 800mm"
                          : isnan(settings->pixel_size)      ? "pixel_size, such as 0.2mm"
                                                             : NULL;
    if (missing)
        return fail(error, STATUS_INVALID, "beam cone needs %s", missing);
    if (settings->source_detector < settings->source_axis)
        return fail(error, STATUS_INVALID,
                    "the detector would be nearer the source than the axis is: source_detector is %g mm, and "
                    "source_axis %g mm. Both are measured from the source",
                    1e3 * settings->source_detector, 1e3 * settings->source_axis);
    if (settings->interpolation != INTERPOLATION_LINEAR)
        return fail(error, STATUS_UNSUPPORTED,
                    "interpolation %s is for a parallel beam: a cone takes interpolation linear",
                    setting_choice("interpolation", settings->interpolation));
    if (fabs(settings->center_slope) > MAX_CONE_SLOPE)
        return fail(error, STATUS_LIMIT, "center_slope is %g, but a cone's must be within %g of zero",
                    settings->center_slope, MAX_CONE_SLOPE);
    const double fan_deg =
        degrees((double)range_count(settings->columns) * settings->pixel_size / settings->source_detector);
    return settings->detector != DETECTOR_ARC || fan_deg <= WIDEST_ARC_DEGREES ||
           fail(error, STATUS_LIMIT,
                "the arc would span %.4g degrees, and the limit is %g: check pixel_size and source_detector",
                fan_deg, WIDEST_ARC_DEGREES);
}

/* The first slice whose middle falls on this detector row or beyond it. */
static int64_t slice_from_row(const struct recipe *recipe, double rows_per_voxel, int64_t row) {
    const struct cone *cone = &recipe->cone;
    const double edge = (double)row / (double)recipe->settings.bin - 0.5 - cone->middle_row;
    const double slice = ceil(edge / rows_per_voxel - cone->z0 - 1e-6);
    return (int64_t)fmax(0, fmin(MAX_ROWS, slice));
}

static bool pick_slices(struct recipe *recipe, double rows_per_voxel, struct error *error) {
    struct settings *settings = &recipe->settings;
    struct range *slices = &settings->slice_range;
    if (slices->end < 0)
        slices->end = max64(settings->slices, slices->first + 1);
    if (slices->end > settings->slices)
        return fail(error, STATUS_INVALID,
                    "slice_range is %" PRId64 ":%" PRId64 ", but the volume has %" PRId64 " slices",
                    slices->first, slices->end, settings->slices);
    struct range own = flip_slices(recipe, *slices);
    if (range_count(settings->rows) < recipe->scan.rows)
        own = (struct range){max64(own.first, slice_from_row(recipe, rows_per_voxel, settings->rows.first)),
                             min64(own.end, slice_from_row(recipe, rows_per_voxel, settings->rows.end))};
    recipe->slices = own;
    *slices = flip_slices(recipe, own);
    return range_count(*slices) > 0 ||
           fail(error, STATUS_INVALID,
                "none of the slices has its middle on rows %" PRId64 ":%" PRId64 ": set slice_range alone",
                settings->rows.first, settings->rows.end);
}

bool cone_begin_beam(struct recipe *recipe, struct error *error) {
    struct settings *settings = &recipe->settings;
    if (!check_settings(settings, error))
        return false;
    const double bin = (double)settings->bin, distance = settings->source_detector;
    if (isnan(settings->pixel_height))
        settings->pixel_height = settings->pixel_size;
    if (isnan(settings->voxel_size))
        settings->voxel_size = bin * settings->pixel_size * settings->source_axis / distance;
    const double aspect = settings->pixel_size / settings->pixel_height;
    struct cone *cone = &recipe->cone;
    *cone = (struct cone){.arc = settings->detector == DETECTOR_ARC,
                          .masked = settings->mask == MASK_CIRCLE,
                          .rows = (int)max64(1, recipe->scan.rows / settings->bin),
                          .source = settings->source_axis / settings->voxel_size,
                          .focal_columns = distance / (bin * settings->pixel_size),
                          .focal_rows = distance / (bin * settings->pixel_height),
                          .middle_row = (settings->center_row + 0.5) / bin - 0.5,
                          .roll = settings->center_slope * aspect * aspect,
                          .hand = 1};
    cone->gain = cone->focal_columns / cone->source;
    recipe->voxel_size_m = settings->voxel_size;
    return true;
}

bool cone_begin_slices(struct recipe *recipe, double slices, double rows_per_voxel, struct error *error) {
    struct settings *settings = &recipe->settings;
    if (settings->slices < 0 && slices > MAX_SLICE_WIDTH)
        return fail(error, STATUS_LIMIT, "the volume would have %.3g slices: set slices, or raise voxel_size",
                    slices);
    if (settings->slices < 0)
        settings->slices = (int64_t)fmax(1, slices);
    const double offset =
        settings->volume_offset_z != 0 ? settings->volume_offset_z / settings->voxel_size : 0;
    recipe->cone.z0 = offset - (double)(settings->slices - 1) / 2;
    return pick_slices(recipe, rows_per_voxel, error);
}

static bool begin(struct recipe *recipe, struct error *error) {
    struct cone *cone = &recipe->cone;
    if (!cone_begin_beam(recipe, error))
        return false;
    for (int side = 0; side < 2; side++) {
        const double tangent = ((side ? cone->rows : 0) - 0.5 - cone->middle_row) / cone->focal_rows;
        cone->field_ends[side] = tangent * cone->source;
        cone->field_slopes[side] = fabs(tangent);
    }
    const double slices = recipe->scan.rows == 1 ? 1 : round(cone->rows * cone->source / cone->focal_rows);
    return cone_begin_slices(recipe, slices, cone->focal_rows / cone->source, error);
}

int64_t cone_voxels_for(const struct recipe *recipe, int64_t columns) {
    const struct cone *cone = &recipe->cone;
    return (int64_t)fmax(
        1, fmin(MAX_SLICE_WIDTH + 1, round((double)columns * cone->source / cone->focal_columns)));
}

static bool set_reach(struct recipe *recipe, double reach, struct error *error) {
    const bool has_unit = !isnan(recipe->voxel_size_m);
    const double voxel = has_unit ? 1e3 * recipe->voxel_size_m : 1;
    const char *unit = has_unit ? "mm" : "voxels";
    recipe->cone.reach = reach;
    return reach <= FURTHEST_SHARE * recipe->cone.source ||
           fail(error, STATUS_INVALID,
                "the source would be inside the volume, or touch it: the volume reaches %.4g %s from the "
                "axis, and source_axis is %.4g %s. Check the lengths, or lower size or voxel_size",
                reach * voxel, unit, recipe->cone.source * voxel, unit);
}

bool cone_bound_grid(struct recipe *recipe, int64_t growth, struct error *error) {
    if (!set_reach(recipe, grid_reach(&recipe->grid), error))
        return false;
    /* A grid that grows moves no voxel further than its corners, and its circle's edge less. */
    recipe->cone.reach += (recipe->cone.reach == recipe->grid.mask_radius ? 0.5 : M_SQRT1_2) * (double)growth;
    return true;
}

static double fan_angle_at(const struct cone *cone, double columns) {
    return cone->arc ? columns / cone->focal_columns : atan(columns / cone->focal_columns);
}

double cone_radius_at(const struct cone *cone, double columns) {
    return cone->source * sin(fan_angle_at(cone, columns));
}

bool arc_is_closed(struct arc arc) {
    const double gap = arc_widest_gap(arc);
    return arc_is_full_turn(arc) &&
           (degrees(gap) <= SHORT_SCAN_GAP_DEGREES || gap <= WEDGE_STEPS * arc.step_rad);
}

bool cone_weigh(struct recipe *recipe, struct arcs arcs, double overlap, struct error *error) {
    struct cone *cone = &recipe->cone;
    int *weighting = &recipe->settings.weighting;
    struct arc arc = arcs.measured; /* a scan that stopped early is a short scan */
    if (!recipe_try_offset(recipe, arc, overlap, error))
        return false;
    if (overlap < 0)
        return fail(error, STATUS_INVALID, "%s needs the center, %g, inside the columns in use",
                    recipe->settings.beam == BEAM_CONE ? "beam cone" : "a tilt or a helix",
                    recipe->settings.center);
    arc.start_rad = view_angle(recipe, arc.start_rad + (view_sense(recipe) < 0 ? arc.span_rad : 0));

    if (*weighting == WEIGHTING_AUTO)
        *weighting = arc_is_closed(arc) || recipe->domain.is_whole ? WEIGHTING_UNIFORM : WEIGHTING_PARKER;
    /* On a full turn, each view has a weight of its own, and each ray is measured twice. */
    const bool twice = *weighting == WEIGHTING_UNIFORM && arc_is_full_turn(arc);
    recipe->weighs_full_turn = twice || *weighting != WEIGHTING_UNIFORM;
    cone->scale = cone->gain / (twice ? 2 : 1);
    cone->start_rad = arc.start_rad;
    cone->spare_rad = (arc.span_rad - M_PI) / 2;
    const double fan_deg = 2 * degrees(fan_angle_at(cone, overlap));
    const double short_deg = 180 + fan_deg - degrees(arc.span_rad);
    if (*weighting != WEIGHTING_PARKER || short_deg <= ARC_SLACK_DEGREES)
        return true;
    recipe->short_rad = short_deg * M_PI / 180;
    return (recipe->short_rad < ARC_SLACK_STEPS * arc.step_rad && cone->spare_rad > 0) ||
           fail(error, STATUS_INVALID,
                "the views cover too short an arc: %.1f degrees, where a fan of %.1f needs %.1f. Check the "
                "angles, or set weighting uniform to take what there is",
                degrees(arc.span_rad), fan_deg, 180 + fan_deg);
}

static bool masks_everything(const struct recipe *recipe) {
    struct slice_grid grid = recipe->grid;
    double widest = -1;
    for (int64_t slice = recipe->slices.first; slice < recipe->slices.end; slice++)
        widest = fmax(widest, cone_slice_limit(&recipe->cone, &grid, slice));
    grid.mask_radius = sqrt(fmax(0, widest));
    return widest < 0 || !grid_block_is_live(&grid, 0, 0, grid.width, grid.height);
}

/* How far from the axis a ray falls that grazes this radius. */
static double columns_at(const struct cone *cone, double radius) {
    const double angle = asin(radius / cone->source);
    return cone->focal_columns * (cone->arc ? angle : tan(angle));
}

bool cone_fit_mask(struct recipe *recipe, double radius, struct error *error) {
    if (!set_reach(recipe, grid_reach(&recipe->grid), error))
        return false;
    recipe->grid.mask_radius = fmin(recipe->grid.mask_radius, radius);
    recipe->cone.reach = grid_reach(&recipe->grid);
    recipe->outside_field = masks_everything(recipe);
    return true;
}

bool cone_check_columns(double reach, struct error *error) {
    return reach <= FURTHEST_COLUMNS ||
           fail(error, STATUS_LIMIT,
                "the volume would project %.3g columns from the axis: lower size or voxel_size", reach);
}

static bool fit_grid(struct recipe *recipe, double edge, double *reach, struct error *error) {
    const struct cone *cone = &recipe->cone;
    return cone_fit_mask(recipe, cone->masked ? cone_radius_at(cone, edge) : INFINITY, error) &&
           cone_check_columns(*reach = columns_at(cone, cone->reach), error);
}

static struct range sinograms_for(const struct recipe *recipe, struct range slices) {
    const struct cone *cone = &recipe->cone;
    const double reach = fmin(cone->reach, FURTHEST_SHARE * cone->source);
    const double near = cone->focal_rows / (cone->source - reach),
                 far = cone->focal_rows / (cone->source + reach);
    const double top = cone->z0 + (double)slices.first, bottom = cone->z0 + (double)(slices.end - 1);
    /* The hundredth is for the kernels' rounding. */
    const double margin = 0.01 + (cone->roll != 0 ? fabs(cone->roll) * columns_at(cone, reach) : 0);
    const double first = floor(cone->middle_row + fmin(top * near, top * far) - margin);
    const double last = ceil(cone->middle_row + fmax(bottom * near, bottom * far) + margin);
    return (struct range){(int64_t)fmax(0, fmin(cone->rows - 1, first)),
                          (int64_t)fmax(0, fmin(cone->rows - 1, last)) + 1};
}

struct sight cone_sight_at(const struct recipe *recipe, double angle_rad, double lift) {
    const struct cone *cone = &recipe->cone;
    const double c = cos(angle_rad), s = sin(angle_rad), lean = recipe->path.sin_tilt,
                 stand = sqrt(1 - lean * lean);
    const double parallel = recipe->path.voxel_pixels / (double)recipe->settings.bin, near = 1 / cone->source;
    const double columns = cone_diverges(cone) ? cone->focal_columns * near : parallel,
                 rows = cone_diverges(cone) ? cone->focal_rows * near : parallel;
    return (struct sight){{columns * c, columns * s, 0, 0},
                          {-rows * s * lean, rows * c * lean, rows * stand, -rows * stand * lift},
                          {-near * s * stand, near * c * stand, -near * lean, 1 + near * lean * lift},
                          angle_rad};
}

static struct sight sight(const struct recipe *recipe, const double *pose, double angle_rad) {
    (void)pose;
    return cone_sight_at(recipe, angle_rad, 0);
}

static struct shadow shadow(const struct recipe *recipe, const struct view *view, const struct sight *unused,
                            double x, double y, int64_t slice) {
    (void)unused;
    const struct cone *cone = &recipe->cone;
    const double across = x * view->cos + y * view->sin, along = cone->source - x * view->sin + y * view->cos;
    const double distance = cone->arc ? hypot(across, along) : along;
    const double columns = cone->focal_columns * (cone->arc ? atan2(across, along) : across / along);
    const double row =
        cone->middle_row + cone->focal_rows * (cone->z0 + (double)slice) / distance - cone->roll * columns;
    const bool made = x * x + y * y <= cone_slice_limit(cone, &recipe->grid, slice);
    return (struct shadow){columns, fmax(0, fmin(cone->rows - 1, row)),
                           made * pow(cone->source / distance, 2)};
}

/* A fan of 40 degrees. */
double cone_exemplify(struct settings *settings, int64_t columns) {
    settings->beam = BEAM_CONE;
    settings->pixel_size = 1e-3;
    settings->source_detector = 1.4e-3 * (double)columns;
    settings->source_axis = settings->source_detector / 2;
    return 2 * M_PI;
}

const struct geometry cone_geometry = {.name = "a cone",
                                       .takes = ONLY_CONE | ONLY_OWN_SLICES,
                                       .overhead_slices = 8,
                                       .begin = begin,
                                       .voxels_for = cone_voxels_for,
                                       .bound_grid = cone_bound_grid,
                                       .weigh = cone_weigh,
                                       .fit_grid = fit_grid,
                                       .sinograms_for = sinograms_for,
                                       .sight = sight,
                                       .shadow = shadow,
                                       .exemplify = cone_exemplify};
