#include "proto/plan/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "proto/pixels.h"
#include "proto/plan/flats.h"
#include "proto/plan/flip.h"
#include "proto/plan/frame_list.h"
#include "proto/plan/geometry.h"
#include "proto/plan/series.h"

/* A full turn is taken for an offset-axis scan when the axis is this share of the width off the middle. */
#define OFFSET_AXIS_SHARE 0.1
/* A narrow overlap's ring artefact grows with the width, and shrinks with the cube of the overlap. */
#define NARROW_OVERLAP 100

static bool close_range(struct range *range, int64_t count, const char *name, const char *things,
                        struct error *error) {
    if (range->end < 0)
        range->end = max64(count, range->first + 1);
    return range->end <= count ||
           fail(error, STATUS_INVALID, "%s is %" PRId64 ":%" PRId64 ", but the scan has %" PRId64 " %s", name,
                range->first, range->end, count, things);
}

static bool check_settings(const struct settings *settings, const struct scan_shape *scan,
                           struct error *error) {
    if (range_count(settings->frames) > MAX_JOB_FRAMES)
        return fail(error, STATUS_LIMIT, "a job takes at most %d frames, not %" PRId64 ": set frames",
                    MAX_JOB_FRAMES, range_count(settings->frames));
    if (settings->values == VALUES_COUNTS && scan->flats == 0 && isnan(settings->white))
        return fail(error, STATUS_INVALID,
                    "the scan has no flats: give --flats, or the open beam's counts as --white, or "
                    "--values transmission or --values attenuation if it is already corrected");
    const struct range columns = settings->columns;
    if (settings->center < (double)(columns.first - range_count(columns)) ||
        settings->center > (double)(columns.end + range_count(columns)))
        return fail(error, STATUS_INVALID,
                    "center is %g, more than a detector's width from columns %" PRId64 ":%" PRId64,
                    settings->center, columns.first, columns.end);
    if (settings->unit != UNIT_PER_VOXEL && isnan(settings->pixel_size) && isnan(settings->voxel_size))
        return fail(error, STATUS_INVALID, "unit 1/mm or 1/cm needs pixel_size");
    const bool integers = settings->output_type == PIXEL_UINT16 || settings->output_type == PIXEL_UINT8;
    if (integers && isnan(settings->output_range.low))
        return fail(error, STATUS_INVALID, "output_type %s needs output_range, such as -0.001:0.01 or auto",
                    pixel_type_names[settings->output_type]);
    if (!integers && !isnan(settings->output_range.low))
        return fail(error, STATUS_INVALID, "output_range applies only to output_type uint16 and uint8");
    return true;
}

bool roi_parse(const char *text, struct range *rows, struct range *cols, struct error *error) {
    static const struct field part = {"roi", FIELD_RANGE, 0, "all", .max = MAX_SLICE_WIDTH};
    char first[MAX_ROI_TEXT + 1];
    const int length = (int)strcspn(text, ",");
    snprintf(first, sizeof first, "%.*s", length, text);
    const char *second = text[length] ? text + length + 1 : strcmp(text, "all") == 0 ? text : "";
    return (field_set_text(&part, rows, first, error) && field_set_text(&part, cols, second, error)) ||
           fail(error, STATUS_INVALID,
                "roi must be all or TOP:BOTTOM,LEFT:RIGHT, such as 100:300,250:500, not '%s'", text);
}

/* `widest` is what `size` may yet grow to. */
static bool make_grid(struct recipe *recipe, int64_t size, int64_t widest, struct error *error) {
    struct range rows, cols;
    if (!roi_parse(recipe->settings.roi, &rows, &cols, error))
        return false;
    rows.end = rows.end < 0 ? max64(size, rows.first + 1) : rows.end;
    cols.end = cols.end < 0 ? max64(size, cols.first + 1) : cols.end;
    if (max64(rows.end, cols.end) > widest)
        return fail(error, STATUS_INVALID, "roi is %s, but the slice is %" PRId64 " voxels wide",
                    recipe->settings.roi, size);
    const struct settings *settings = &recipe->settings;
    const double middle = (double)(size - 1) / 2;
    const double x = settings->volume_offset_x != 0 ? settings->volume_offset_x / settings->voxel_size : 0;
    const double y = settings->volume_offset_y != 0 ? settings->volume_offset_y / settings->voxel_size : 0;
    /* A volume that lies off the axis has no inscribed circle about it, and is left to the cone's field. */
    const bool circle = settings->mask == MASK_CIRCLE && x == 0 && y == 0;
    recipe->grid =
        (struct slice_grid){(int)range_count(cols), (int)range_count(rows), x + (double)cols.first - middle,
                            y + middle - (double)rows.first, circle ? (double)size / 2 : INFINITY};
    if (flip_turns_slices_over(recipe))
        recipe->grid.y0 = recipe->grid.height - 1 - recipe->grid.y0;
    return true;
}

double grid_reach(const struct slice_grid *grid) {
    const double x = fmax(fabs(grid->x0), fabs(grid->x0 + grid->width - 1));
    const double y = fmax(fabs(grid->y0), fabs(grid->y0 - grid->height + 1));
    return fmin(hypot(x, y), grid->mask_radius);
}

static double binned_center(const struct settings *settings, double center) {
    return (center - (double)settings->columns.first + 0.5) / (double)settings->bin - 0.5;
}

bool recipe_overhangs_near_side(const struct recipe *recipe, int overhang) {
    const double off_middle =
        binned_center(&recipe->settings, recipe->settings.center) - (recipe->corrections.columns - 1) / 2.0;
    return fabs(off_middle) >= 1 && overhang == (off_middle < 0 ? OVERHANG_LEFT : OVERHANG_RIGHT);
}

/* Whether the settings would make it an offset-axis scan, if it were a full turn. */
static bool may_be_offset(const struct recipe *recipe, double off_middle) {
    const int columns = recipe->corrections.columns;
    return recipe->settings.weighting == WEIGHTING_OFFSET ||
           (recipe->settings.weighting == WEIGHTING_AUTO && fabs(off_middle) <= (columns - 1) / 2.0 - 1 &&
            (fabs(off_middle) > OFFSET_AXIS_SHARE * columns ||
             recipe_overhangs_near_side(recipe, recipe->settings.overhang)));
}

/* The columns of the field, as wide as it may turn out once the centre and the angles are known. */
static int64_t widest_field(const struct recipe *recipe) {
    const struct settings *settings = &recipe->settings;
    const int64_t columns = recipe->corrections.columns;
    if (isnan(settings->center))
        return settings->weighting == WEIGHTING_AUTO || settings->weighting == WEIGHTING_OFFSET ? 2 * columns
                                                                                                : columns;
    const double off_middle = binned_center(settings, settings->center) - (double)(columns - 1) / 2;
    return columns + (may_be_offset(recipe, off_middle) ? (int64_t)ceil(2 * fabs(off_middle)) : 0);
}

static bool begin_grid(struct recipe *recipe, struct error *error) {
    const struct geometry *geometry = geometry_of(recipe);
    const int64_t stated = recipe->settings.size;
    const int64_t size = stated > 0 ? stated : geometry->voxels_for(recipe, recipe->corrections.columns);
    recipe->widest_size = stated > 0 ? stated : geometry->voxels_for(recipe, widest_field(recipe));
    if (size > MAX_SLICE_WIDTH)
        return fail(error, STATUS_LIMIT,
                    "a slice would be over %d voxels wide: set size, or raise voxel_size", MAX_SLICE_WIDTH);
    return make_grid(recipe, size, recipe->widest_size, error) &&
           (!geometry->bound_grid || geometry->bound_grid(recipe, recipe->widest_size - size, error));
}

void recipe_narrow(struct recipe *recipe, struct range frames) {
    uint64_t bits[MAX_JOB_FRAMES / 64 + 1] = {0};
    recipe->settings.frames = frames;
    recipe->excluded = frame_list_mark(recipe->settings.exclude_frames, frames, bits);
}

static bool count_excluded(struct recipe *recipe, struct error *error) {
    const struct settings *settings = &recipe->settings;
    if (!frame_list_check(settings->exclude_frames, recipe->scan.frames, "exclude_frames", "frames", error))
        return false;
    recipe_narrow(recipe, settings->frames);
    recipe->frames = settings->frames;
    recipe->slab_frames = range_count(settings->frames);
    return recipe->excluded < range_count(settings->frames) ||
           fail(error, STATUS_INVALID, "exclude_frames leaves none of the frames");
}

/* Poses have had their say in the roll. They turn about the detector's middle, wherever the axis is. */
static void plan_turn(struct recipe *recipe) {
    const struct settings *settings = &recipe->settings;
    struct path *path = &recipe->path;
    if (!path->has_poses) {
        path->roll_rad =
            isnan(settings->detector_roll) ? 0 : flip_sign(settings) * settings->detector_roll * M_PI / 180;
        path->aspect = isnan(settings->pixel_height) ? 1 : settings->pixel_size / settings->pixel_height;
    }
    const double column = path->has_poses ? (double)(recipe->scan.columns - 1) / 2 : settings->center;
    const double row = path->has_poses ? (double)(recipe->scan.rows - 1) / 2 : settings->center_row;
    corrections_turn(&recipe->corrections, path->roll_rad, path->aspect, binned_center(settings, column),
                     (row + 0.5) / (double)settings->bin - 0.5);
}

bool recipe_begin(struct recipe *recipe, const struct settings *given, const struct scan_shape *scan,
                  struct error *error) {
    *recipe = (struct recipe){.scan = *scan,
                              .settings = *given,
                              .geometry = geometry_for(given, scan->motion.poses),
                              .method = given->method,
                              .path.has_poses = scan->motion.poses};
    struct settings *settings = &recipe->settings;
    settings->flip &= FLIP_BOTH;
    settings->frames = series_surveyed(settings, scan->frames);
    recipe->reverses_slices = settings->flip & FLIP_ROWS;
    if (isnan(settings->center_row))
        settings->center_row = (double)(scan->rows - 1) / 2;
    if (!close_range(&settings->rows, scan->rows, "rows", "rows", error) ||
        !close_range(&settings->columns, scan->columns, "columns", "columns", error) ||
        !close_range(&settings->frames, scan->frames, "frames", "frames", error) ||
        (range_is_stated(settings->center_rows) &&
         !close_range(&settings->center_rows, scan->rows, "center_rows", "rows", error)) ||
        !check_settings(settings, scan, error) || !count_excluded(recipe, error) ||
        !method_check(recipe->method, recipe->geometry, settings, error) ||
        !geometry_check(recipe->geometry, settings, error) || !geometry_of(recipe)->begin(recipe, error) ||
        !corrections_plan(&recipe->corrections, settings, scan, error))
        return false;
    if (settings->iterations < 0 && method_rules[recipe->method].iterations > 0)
        settings->iterations = method_rules[recipe->method].iterations;
    recipe->domain.halo = method_rules[recipe->method].halo;
    recipe->domain.is_whole = settings->iterations > 0 && !geometry_of(recipe)->slices_are_rows;
    recipe->unit_scale = settings->unit == UNIT_PER_MM   ? 1e-3 / recipe->voxel_size_m
                         : settings->unit == UNIT_PER_CM ? 1e-2 / recipe->voxel_size_m
                                                         : 1;
    if (settings->center_slope != 0 && settings->detector_roll != 0)
        return fail(error, STATUS_INVALID, "center_slope and detector_roll say the same: give one of them");
    plan_turn(recipe);
    const bool ok = begin_grid(recipe, error);
    if (recipe->domain.is_whole)
        recipe->slab_frames = range_count(recipe->frames);
    recipe->scan.motion = (struct motion){0};
    return ok;
}

/* `field` is the columns to pad around: the detector, or an offset-axis scan's whole field. */
static struct row_layout make_row(int columns, struct range field, double center, double reach) {
    const int first_column = (int)floor(center - reach) - 1, end_column = (int)ceil(center + reach) + 2;
    struct row_layout row = {.columns = columns, .padded = 32, .bins = end_column - first_column};
    do {
        row.padded *= 2;
        row.pad_left = (int)((row.padded - range_count(field)) / 2 - field.first);
        row.first_bin = first_column + row.pad_left;
    } while (row.padded < 2 * range_count(field) || row.first_bin < 0 ||
             row.first_bin + row.bins > row.padded);
    row.axis_bin = center - first_column;
    return row;
}

bool recipe_try_offset(struct recipe *recipe, struct arc arc, double overlap, struct error *error) {
    struct settings *settings = &recipe->settings;
    const double off_middle =
        binned_center(settings, settings->center) - (recipe->corrections.columns - 1) / 2.0;
    if (arc_is_full_turn(arc) && may_be_offset(recipe, off_middle))
        settings->weighting = WEIGHTING_OFFSET;
    if (settings->weighting != WEIGHTING_OFFSET)
        return true;
    if (!arc_is_full_turn(arc))
        return fail(error, STATUS_INVALID, "weighting offset needs angles over a full turn");
    return overlap >= 1 ||
           fail(error, STATUS_INVALID, "weighting offset needs the center, %g, inside the columns in use",
                settings->center);
}

bool recipe_finish(struct recipe *recipe, double detector_center, struct arcs arcs, struct error *error) {
    if (recipe->projected_views)
        return true;
    const struct geometry *geometry = geometry_of(recipe);
    struct settings *settings = &recipe->settings;
    const int columns = recipe->corrections.columns;
    const double center = binned_center(settings, detector_center);
    const double off_middle = center - (columns - 1) / 2.0;
    const double overlap = (columns - 1) / 2.0 - fabs(off_middle);
    if (isnan(settings->detector_roll) || isnan(settings->axis_tilt) || settings->align == ALIGN_AUTO)
        return fail(error, STATUS_UNSUPPORTED, "detector_roll, axis_tilt or align is still on auto");
    settings->center = detector_center;
    plan_turn(recipe);
    recipe->is_full_turn = arc_is_full_turn(arcs.measured);
    if (!geometry->weigh(recipe, arcs, overlap, error))
        return false;
    const bool offset = settings->weighting == WEIGHTING_OFFSET;
    struct range field = {0, columns};
    if (offset && off_middle > 0)
        field.end += (int64_t)ceil(2 * off_middle);
    else if (offset)
        field.first -= (int64_t)ceil(-2 * off_middle);

    if (settings->size < 0)
        settings->size = min64(MAX_SLICE_WIDTH, geometry->voxels_for(recipe, range_count(field)));
    if (!make_grid(recipe, settings->size, settings->size, error))
        return false;
    double reach = grid_reach(&recipe->grid);
    const double edge = 0.5 + (offset ? columns - 1 - overlap : overlap);
    if (geometry->fit_grid && !geometry->fit_grid(recipe, edge, &reach, error))
        return false;
    /* Steep weights leave a large odd part in the filtered rows. It cancels between opposed views only if
     * their columns fall on each other, or else it makes a ring artefact. */
    const double axis = offset && pow(overlap, 3) < NARROW_OVERLAP * columns ? round(2 * center) / 2 : center;
    recipe->corrections.axis_shift = (float)(center - axis);
    recipe->corrections.applied |= (axis != center) << CORRECTION_SHIFT;
    recipe->row = make_row(columns, field, axis, reach);
    recipe->row.arc_step_rad = recipe->cone.arc ? 1 / recipe->cone.focal_columns : 0;
    /* Unfiltered, padding would itself be back-projected. */
    recipe->row.zero_padding = settings->padding == PADDING_ZERO || settings->filter == FILTER_NONE;
    recipe->row.axis_column = (float)axis;
    recipe->row.overlap_slope = offset ? (float)(1 / (off_middle > 0 ? axis - (columns - 1) : axis)) : 0;
    return true;
}

struct range recipe_sinograms_for(const struct recipe *recipe, struct range slices) {
    const struct domain *domain = &recipe->domain;
    const struct range own =
        geometry_of(recipe)->sinograms_for(recipe, domain->is_whole ? recipe->slices : slices);
    return domain->halo ? (struct range){max64(0, own.first - domain->halo),
                                         min64(recipe->cone.rows, own.end + domain->halo)}
                        : own;
}

struct range recipe_rows_for(const struct recipe *recipe, struct range slices) {
    return corrections_rows(&recipe->corrections, recipe_sinograms_for(recipe, slices));
}

bool recipe_uses_stack(const struct recipe *recipe, int stack) {
    const bool counts = recipe->settings.values == VALUES_COUNTS;
    return stack == STACK_FLATS   ? settings_use_flats(&recipe->settings)
           : stack == STACK_DARKS ? counts && recipe->scan.darks > 0
                                  : true;
}

bool recipe_converts(const struct recipe *recipe) {
    return recipe->settings.output_type != PIXEL_FLOAT32;
}

int64_t recipe_output_pixels(const struct recipe *recipe) {
    return (int64_t)recipe_output_width(recipe) * recipe_output_height(recipe);
}

int64_t recipe_slice_bytes(const struct recipe *recipe) {
    return recipe_output_pixels(recipe) * pixel_bytes(recipe->settings.output_type);
}

double recipe_output_scale(const struct recipe *recipe) {
    return recipe->unit_scale * recipe->cone.scale;
}

double recipe_updates(const struct recipe *recipe) {
    const struct helix *helix = &recipe->path.helix;
    const double window =
        (helix->window.high - helix->window.low + 2 * helix->fan_rad) / fabs(helix->step_rad);
    return (double)recipe_output_pixels(recipe) *
           fmin((double)range_count(recipe->settings.frames), recipe_is_helical(recipe) ? window : INFINITY);
}
