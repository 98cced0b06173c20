/* Trajectories other than the upright circle: laminography, helices and poses. Each view has a sight of its
 * own. docs/trajectories.md describes them. */
#include <inttypes.h>

#include "proto/plan/cone.h"
#include "proto/plan/feldkamp.h"
#include "proto/plan/flip.h"
#include "proto/plan/helix.h"
#include "proto/plan/poses.h"

static struct sight sight(const struct recipe *recipe, const double *pose, double angle_rad) {
    const struct helix *helix = &recipe->path.helix;
    struct sight made = recipe->path.has_poses
                            ? (recipe->method == METHOD_CALL ? poses_plain_sight : poses_sight)(recipe, pose)
                            : cone_sight_at(recipe, angle_rad, helix->rise * (angle_rad - helix->level_rad));
    made.turned_rad = angle_rad;
    return made;
}

static struct sight sight_of_frame(const struct recipe *recipe, int64_t frame) {
    const struct motion *motion = &recipe->scan.motion;
    return sight(recipe, motion->poses + POSE_NUMBERS * frame, view_angle(recipe, motion->angles_rad[frame]));
}

static bool begin_poses(struct recipe *recipe, struct error *error) {
    struct settings *settings = &recipe->settings;
    const struct field *replaced = settings_find_given(settings, NOT_WITH_POSES, 0);
    const double center = settings->center;
    if (replaced)
        return fail(error, STATUS_INVALID, "the scan has poses, which leave nothing for %s to say",
                    replaced->name);
    if (!poses_fit(recipe, error))
        return false;
    recipe->voxel_size_m = settings->voxel_size;
    recipe->path.sight = sight_of_frame(recipe, recipe->scan.frames / 2);
    return !(fabs(center - settings->center) > 1e-3) ||
           fail(error, STATUS_INVALID, "center is %g, but the poses put the axis on column %g: leave it out",
                center, settings->center);
}

static bool begin_parallel(struct recipe *recipe, struct error *error) {
    struct settings *settings = &recipe->settings;
    if (isnan(settings->pixel_size) && (!isnan(settings->voxel_size) || settings->helix_pitch != 0))
        return fail(error, STATUS_INVALID, "%s needs pixel_size, such as 0.65um",
                    settings->helix_pitch != 0 ? "helix_pitch" : "voxel_size");
    if (isnan(settings->voxel_size))
        settings->voxel_size = settings->pixel_size * (double)settings->bin;
    recipe->voxel_size_m = settings->voxel_size;
    recipe->path.voxel_pixels =
        isnan(settings->voxel_size) ? (double)settings->bin : settings->voxel_size / settings->pixel_size;
    recipe->cone.source = recipe->cone.focal_columns = recipe->cone.focal_rows = INFINITY;
    recipe->cone.gain = recipe->path.voxel_pixels / (double)settings->bin;
    return true;
}

/* Mirrored frames show a mirrored sample: see flip.h. */
bool free_begin_beam(struct recipe *recipe, struct error *error) {
    const struct settings *settings = &recipe->settings;
    struct path *path = &recipe->path;
    if (!(settings->beam == BEAM_CONE ? cone_begin_beam : begin_parallel)(recipe, error))
        return false;
    const double tilt_rad = isnan(settings->axis_tilt) ? 0 : settings->axis_tilt * M_PI / 180;
    path->sin_tilt = sin(settings->flip & FLIP_ROWS ? -tilt_rad : tilt_rad);
    path->is_centred = true;
    if (settings->helix_pitch != 0)
        path->helix.rise = flip_sign(settings) * settings->helix_pitch / settings->voxel_size / (2 * M_PI);
    recipe->cone.gain *= cos(tilt_rad);
    return !recipe->cone.arc || settings->axis_tilt == 0 ||
           fail(error, STATUS_UNSUPPORTED, "axis_tilt needs a flat detector");
}

static bool begin(struct recipe *recipe, struct error *error) {
    const struct settings *settings = &recipe->settings;
    struct cone *cone = &recipe->cone;
    struct path *path = &recipe->path;
    if (settings->center_slope != 0)
        return fail(error, STATUS_UNSUPPORTED, "%s takes no center_slope: set detector_roll to %.4g",
                    geometry_of(recipe)->name, atan(settings->center_slope) * 180 / M_PI);
    if (settings->interpolation != INTERPOLATION_LINEAR)
        return fail(error, STATUS_UNSUPPORTED, "%s takes interpolation linear alone",
                    geometry_of(recipe)->name);
    if (settings->weighting == WEIGHTING_PARKER && settings->beam != BEAM_CONE)
        return fail(error, STATUS_INVALID,
                    "weighting parker applies only to a cone: set beam, or leave it out");
    cone->hand = 1;
    if (!(path->has_poses ? begin_poses : free_begin_beam)(recipe, error))
        return false;
    cone->masked = settings->mask == MASK_CIRCLE && path->is_centred && !recipe_is_helical(recipe);
    cone->rows = (int)max64(1, recipe->scan.rows / settings->bin);
    cone->middle_row = (settings->center_row + 0.5) / (double)settings->bin - 0.5;
    if (isnan(recipe->voxel_size_m) &&
        (settings->volume_offset_x != 0 || settings->volume_offset_y != 0 || settings->volume_offset_z != 0))
        return fail(error, STATUS_INVALID, "the volume's offsets need pixel_size, such as 0.65um");
    if ((path->has_poses || recipe_is_helical(recipe) || isnan(settings->axis_tilt)) &&
        range_count(settings->rows) < recipe->scan.rows)
        return fail(error, STATUS_INVALID, "rows picks no slices of %s: set slice_range",
                    path->has_poses             ? "a scan with poses"
                    : recipe_is_helical(recipe) ? "a helix"
                                                : "a tilt that is yet to be found");
    if (recipe_is_helical(recipe) && !helix_begin(recipe, path->has_poses, error))
        return false;
    if (!path->has_poses)
        path->sight = sight(recipe, NULL, path->helix.level_rad);
    return true;
}

static int64_t voxels_for(const struct recipe *recipe, int64_t columns) {
    const double voxel_columns = recipe->path.voxel_pixels / (double)recipe->settings.bin;
    return recipe->path.has_poses ? recipe->corrections.columns
           : cone_diverges(&recipe->cone)
               ? cone_voxels_for(recipe, columns)
               : (int64_t)fmax(1, fmin(MAX_SLICE_WIDTH + 1, round((double)columns / voxel_columns)));
}

/* How far from the axis a ray passes that falls this many columns from it. */
double free_radius_at(const struct recipe *recipe, double columns) {
    const struct sight *sight = &recipe->path.sight;
    return cone_diverges(&recipe->cone) ? cone_radius_at(&recipe->cone, columns)
                                        : columns * sight->depth[3] / hypot(sight->aside[0], sight->aside[1]);
}

/* Widens `found` by what form / depth comes to within `radius` of the volume's middle, at height z. False
 * if that comes too near the source, and then it keeps away from there. */
static bool widen(struct interval *found, const double form[4], const double depth[4], double radius,
                  double z) {
    const double above = form_at(form, 0, 0, z), below = form_at(depth, 0, 0, z);
    const double room = FURTHEST_SHARE * below / hypot(depth[0], depth[1]),
                 squared = pow(fmin(radius, room), 2);
    /* At either extreme, the line where it has that value touches the circle. */
    const double a = below * below - squared * (depth[0] * depth[0] + depth[1] * depth[1]),
                 b = above * below - squared * (form[0] * depth[0] + form[1] * depth[1]),
                 c = above * above - squared * (form[0] * form[0] + form[1] * form[1]);
    const double root = sqrt(fmax(0, b * b - a * c));
    *found = (struct interval){fmin(found->low, (b - root) / a), fmax(found->high, (b + root) / a)};
    return below > 0 && radius <= room;
}

/* Each slice is inside the rows out to a radius that grows from either end of the field. */
static void narrow_field(struct cone *cone, const struct sight *sight) {
    for (int side = 0; side < 2; side++) {
        const double rows = (side ? cone->rows : 0) - 0.5 - cone->middle_row;
        double inside[4];
        for (int i = 0; i < 4; i++)
            inside[i] = sight->up[i] - rows * sight->depth[i];
        if (inside[2] <= 0)
            continue;
        cone->field_ends[side] = (side ? fmin : fmax)(cone->field_ends[side], -inside[3] / inside[2]);
        cone->field_slopes[side] = fmax(cone->field_slopes[side], hypot(inside[0], inside[1]) / inside[2]);
    }
}

struct survey {
    struct interval columns, rows[PATH_STEPS];
    bool is_clear; /* of the source */
};

static void survey_view(struct recipe *recipe, const struct sight *sight, struct survey *survey) {
    const struct helix *helix = &recipe->path.helix;
    const struct range slices = recipe->slices;
    const double reach = recipe->cone.reach;
    double ends[] = {recipe->cone.z0 + (double)slices.first, recipe->cone.z0 + (double)(slices.end - 1)};
    for (int side = 0; side < 2; side++) {
        const double own = side ? helix->window.high + helix->fan_rad : helix->window.low - helix->fan_rad;
        if (recipe_is_helical(recipe))
            ends[side] = helix->rise * (sight->turned_rad - helix->level_rad - own);
        survey->is_clear &= widen(&survey->columns, sight->aside, sight->depth, reach, ends[side]);
    }
    for (int64_t first = 0, step = 0; !recipe_is_helical(recipe) && first < range_count(slices); step++) {
        const int64_t last = min64(first + recipe->path.step_slices, range_count(slices)) - 1;
        widen(&survey->rows[step], sight->up, sight->depth, reach, ends[0] + (double)first);
        widen(&survey->rows[step], sight->up, sight->depth, reach, ends[0] + (double)last);
        first = last + 1;
    }
    narrow_field(&recipe->cone, sight);
}

/* Finds the columns and rows that the voxels fall on. Without poses, all views are alike. */
static bool survey_views(struct recipe *recipe) {
    struct path *path = &recipe->path;
    struct cone *cone = &recipe->cone;
    struct survey survey = {.columns = {0, 0}, .is_clear = true};
    for (int step = 0; step < PATH_STEPS; step++)
        survey.rows[step] = recipe_is_helical(recipe) ? (struct interval){-INFINITY, INFINITY}
                                                      : (struct interval){INFINITY, -INFINITY};
    path->step_slices = divide_up(range_count(recipe->slices), PATH_STEPS);
    cone->field_ends[0] = -INFINITY, cone->field_ends[1] = INFINITY;
    cone->field_slopes[0] = cone->field_slopes[1] = 0;
    survey_view(recipe, &path->sight, &survey);
    for (int64_t i = recipe->frames.first; path->has_poses && i < recipe->frames.end; i++) {
        const struct sight own = sight_of_frame(recipe, i);
        survey_view(recipe, &own, &survey);
    }
    path->reach_columns = fmax(-survey.columns.low, survey.columns.high);
    /* Both ends must rise with the slices. The hundredth is for the kernels' rounding. */
    double least = INFINITY, most = -INFINITY;
    for (int step = 0, back = PATH_STEPS - 1; step < PATH_STEPS; step++, back--) {
        least = fmin(least, cone->middle_row + survey.rows[back].low - 0.01);
        most = fmax(most, cone->middle_row + survey.rows[step].high + 0.01);
        path->sinograms[back].first = (int64_t)fmax(0, fmin(cone->rows - 1, floor(least)));
        path->sinograms[step].end = (int64_t)fmax(0, fmin(cone->rows - 1, ceil(most))) + 1;
    }
    return survey.is_clear;
}

static bool fail_at_source(struct error *error) {
    return fail(
        error, STATUS_INVALID,
        "the source would be inside the volume, or touch it: check the geometry, or lower size or slices");
}

/* Voxels beyond the field have no say in the window. */
static bool fit_helix(struct recipe *recipe, double reach, double edge, bool offset, struct error *error) {
    const double *middle = recipe->path.middle;
    return helix_fit(recipe, fmin(reach + hypot(middle[0], middle[1]), free_radius_at(recipe, edge)), offset,
                     error);
}

/* By default a helix's volume has the slices that were seen for long enough. */
static bool begin_slices(struct recipe *recipe, int64_t growth, struct error *error) {
    const struct sight *sight = &recipe->path.sight;
    const double rows_per_voxel = sight->up[2] / sight->depth[3], columns = recipe->corrections.columns;
    const double upright = rows_per_voxel / sqrt(1 - pow(recipe->path.sin_tilt, 2));
    double slices = recipe->path.has_poses ? recipe->cone.rows : round(recipe->cone.rows / upright);
    if (recipe_is_helical(recipe)) {
        const bool offset = growth > 0 && !isnan(recipe->settings.center);
        const double edge =
            (offset ? columns * (double)recipe->widest_size / (double)(recipe->widest_size - growth)
                    : columns) /
            2;
        if (!fit_helix(recipe, offset ? recipe->cone.reach : grid_reach(&recipe->grid), edge, offset, error))
            return false;
        const struct interval heights = helix_heights(&recipe->path.helix);
        if (!recipe->path.has_poses)
            slices = floor(2 * fmin(-heights.low, heights.high) + 0.99);
    }
    return cone_begin_slices(recipe, slices, rows_per_voxel, error);
}

static bool bound_grid(struct recipe *recipe, int64_t growth, struct error *error) {
    if (!cone_bound_grid(recipe, growth, error) || !begin_slices(recipe, growth, error))
        return false;
    if (recipe_is_helical(recipe))
        helix_choose_frames(recipe);
    return survey_views(recipe) || growth > 0 || fail_at_source(error);
}

static bool weigh(struct recipe *recipe, struct arcs arcs, double overlap, struct error *error) {
    int *weighting = &recipe->settings.weighting;
    const bool is_parallel = !cone_diverges(&recipe->cone), closed = arc_is_closed(arcs.measured);
    if (recipe_is_helical(recipe) && *weighting == WEIGHTING_PARKER)
        return fail(error, STATUS_INVALID, "a helix has weights of its own, and takes no weighting parker");
    if (recipe_is_helical(recipe))
        arcs.measured = FULL_TURN;
    if (!recipe_try_offset(recipe, arcs.measured, overlap, error))
        return false;
    if (*weighting == WEIGHTING_AUTO && (is_parallel || recipe_is_helical(recipe)))
        *weighting = WEIGHTING_UNIFORM;
    /* Unless it is tilted, a parallel beam that stops short fills its gap from the other side. */
    recipe->lacks_turn = !closed && !recipe_is_helical(recipe) && recipe_is_laminography(recipe);
    if (!cone_weigh(recipe, arcs, overlap, error))
        return false;
    if (*weighting == WEIGHTING_UNIFORM && (recipe_is_helical(recipe) || (is_parallel && !closed))) {
        recipe->weighs_full_turn = false;
        recipe->cone.scale = recipe->cone.gain;
    }
    return true;
}

static bool fit_grid(struct recipe *recipe, double edge, double *reach, struct error *error) {
    const bool keeps_field =
        recipe->settings.mask == MASK_CIRCLE && recipe->path.is_centred && cone_diverges(&recipe->cone);
    const double field = keeps_field ? free_radius_at(recipe, edge) : INFINITY;
    if (!cone_fit_mask(recipe, field, error) ||
        (recipe_is_helical(recipe) &&
         !fit_helix(recipe, recipe->cone.reach, edge, recipe->settings.weighting == WEIGHTING_OFFSET, error)))
        return false;
    if (!recipe->path.has_poses && !survey_views(recipe))
        return fail_at_source(error);
    for (int64_t slice = recipe->slices.first; recipe_is_helical(recipe) && slice < recipe->slices.end;
         slice++)
        recipe->unseen_slices += helix_window(&recipe->path.helix, recipe->cone.z0 + (double)slice).gain == 0;
    *reach = recipe->path.reach_columns;
    return cone_check_columns(*reach, error);
}

static struct range sinograms_for(const struct recipe *recipe, struct range slices) {
    const struct path *path = &recipe->path;
    const int64_t last = range_count(recipe->slices) - 1;
    const int64_t from = clamp64(slices.first - recipe->slices.first, 0, last) / path->step_slices,
                  to = clamp64(slices.end - 1 - recipe->slices.first, 0, last) / path->step_slices;
    return (struct range){path->sinograms[from].first, path->sinograms[to].end};
}

static struct shadow shadow(const struct recipe *recipe, const struct view *view, const struct sight *sight,
                            double x, double y, int64_t slice) {
    const struct cone *cone = &recipe->cone;
    const struct helix *helix = &recipe->path.helix;
    const double z = cone->z0 + (double)slice;
    const double aside = form_at(sight->aside, x, y, z), depth = form_at(sight->depth, x, y, z);
    const double tangent = aside / cone->focal_columns, distance = cone->arc ? hypot(tangent, depth) : depth;
    const double columns = cone->arc ? cone->focal_columns * atan2(tangent, depth) : aside / depth;
    const double row = cone->middle_row + form_at(sight->up, x, y, z) / distance;
    double weight = (x * x + y * y <= cone_slice_limit(cone, &recipe->grid, slice)) / (distance * distance);
    if (recipe_is_helical(recipe)) {
        const struct window window = helix_window(helix, z);
        weight *= window.gain * window_weight(window, helix->steep,
                                              helix_turning(cone, helix->steep, (float)helix->fan_rad,
                                                            (float)view->angle_rad,
                                                            (float)(columns / cone->focal_columns)));
    }
    return (struct shadow){columns, fmax(0, fmin(cone->rows - 1, row)), weight};
}

static double exemplify_parallel(struct settings *settings, int64_t columns) {
    (void)columns;
    settings->axis_tilt = 20;
    return 2 * M_PI;
}

static double exemplify_cone(struct settings *settings, int64_t columns) {
    exemplify_parallel(settings, columns);
    return cone_exemplify(settings, columns);
}

#define FREE_GEOMETRY                                                                                        \
    .overhead_slices = 16, .begin = begin, .voxels_for = voxels_for, .bound_grid = bound_grid,               \
    .weigh = weigh, .fit_grid = fit_grid, .sinograms_for = sinograms_for, .sight = sight, .shadow = shadow

const struct geometry free_parallel_geometry = {.name = "a parallel beam with a tilt, a helix or poses",
                                                .takes = ONLY_OWN_SLICES,
                                                .exemplify = exemplify_parallel,
                                                FREE_GEOMETRY};
const struct geometry free_cone_geometry = {.name = "a cone with a tilt, a helix or poses",
                                            .takes = ONLY_CONE | ONLY_OWN_SLICES,
                                            .exemplify = exemplify_cone,
                                            FREE_GEOMETRY};
