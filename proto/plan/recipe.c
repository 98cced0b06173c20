#include "proto/plan/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "proto/pixels.h"

/* A full turn is taken for an offset-axis scan when the axis is this share of the width off the middle. */
#define OFFSET_AXIS_SHARE 0.1
/* That ring grows with the width, and shrinks with the cube of the overlap. */
#define NARROW_OVERLAP 100
/* No slice projects further from the axis than the widest one's corner does in a parallel beam. */
#define FURTHEST_COLUMNS (M_SQRT1_2 * MAX_SLICE_WIDTH)
#define SIRT_ITERATIONS 100
#define CGLS_ITERATIONS 20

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
    if (settings->unit != UNIT_PER_VOXEL && isnan(settings->pixel_size))
        return fail(error, STATUS_INVALID, "unit 1/mm or 1/cm needs pixel_size");
    const bool integers = settings->output_type == PIXEL_UINT16 || settings->output_type == PIXEL_UINT8;
    if (integers && isnan(settings->output_range.low))
        return fail(error, STATUS_INVALID, "output_type %s needs output_range, such as -0.001:0.01",
                    pixel_type_names[settings->output_type]);
    if (!integers && !isnan(settings->output_range.low))
        return fail(error, STATUS_INVALID, "output_range applies only to output_type uint16 and uint8");
    return true;
}

static bool settle_method(struct settings *settings, struct error *error) {
    if (settings->nonnegative && settings->method != METHOD_SIRT)
        return fail(error, STATUS_INVALID, "nonnegative applies only to method sirt, not to %s",
                    setting_choice("method", settings->method));
    if (settings->method == METHOD_FBP)
        return settings->iterations < 0 ||
               fail(error, STATUS_INVALID, "iterations applies only to method sirt and cgls");
    if (strcmp(settings->roi, "all") != 0)
        return fail(error, STATUS_UNSUPPORTED,
                    "method %s takes no roi: it must solve for all that the rays pass through",
                    setting_choice("method", settings->method));
    if (settings->iterations < 0)
        settings->iterations = settings->method == METHOD_SIRT ? SIRT_ITERATIONS : CGLS_ITERATIONS;
    return true;
}

/* Leaves an end that was not given open. */
static bool parse_roi(const char *text, struct range *rows, struct range *cols, struct error *error) {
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
    if (!parse_roi(recipe->settings.roi, &rows, &cols, error))
        return false;
    rows.end = rows.end < 0 ? max64(size, rows.first + 1) : rows.end;
    cols.end = cols.end < 0 ? max64(size, cols.first + 1) : cols.end;
    if (max64(rows.end, cols.end) > widest)
        return fail(error, STATUS_INVALID, "roi is %s, but the slice is %" PRId64 " voxels wide",
                    recipe->settings.roi, size);
    const struct settings *settings = &recipe->settings;
    const bool cone = settings->beam == BEAM_CONE;
    const double middle = (double)(size - 1) / 2;
    const double x = cone ? settings->volume_offset_x / settings->voxel_size : 0;
    const double y = cone ? settings->volume_offset_y / settings->voxel_size : 0;
    /* A volume that lies off the axis has no inscribed circle about it, and is left to the cone's field. */
    const bool circle = settings->mask == MASK_CIRCLE && x == 0 && y == 0;
    recipe->grid =
        (struct slice_grid){(int)range_count(cols), (int)range_count(rows), x + (double)cols.first - middle,
                            y + middle - (double)rows.first, circle ? (double)size / 2 : INFINITY};
    return true;
}

/* How far from the axis the furthest voxel lies. */
static double grid_reach(const struct slice_grid *grid) {
    const double x = fmax(fabs(grid->x0), fabs(grid->x0 + grid->width - 1));
    const double y = fmax(fabs(grid->y0), fabs(grid->y0 - grid->height + 1));
    return fmin(hypot(x, y), grid->mask_radius);
}

static double binned_center(const struct settings *settings, double center) {
    return (center - (double)settings->columns.first + 0.5) / (double)settings->bin - 0.5;
}

/* The width in voxels of what this many columns see. */
static int64_t voxels_for(const struct recipe *recipe, int64_t columns) {
    const struct cone *cone = &recipe->cone;
    return recipe->settings.beam == BEAM_PARALLEL
               ? columns
               : (int64_t)fmax(1, fmin(MAX_SLICE_WIDTH + 1,
                                       round((double)columns * cone->source / cone->focal_columns)));
}

/* Whether the settings would make it an offset-axis scan, if it were a full turn. */
static bool may_be_offset(const struct recipe *recipe, double off_middle) {
    const int columns = recipe->corrections.columns;
    return recipe->settings.weighting == WEIGHTING_OFFSET ||
           (recipe->settings.weighting == WEIGHTING_AUTO && fabs(off_middle) <= (columns - 1) / 2.0 - 1 &&
            fabs(off_middle) > OFFSET_AXIS_SHARE * columns);
}

/* The size that an automatic one may grow to, once the centre and the angles are known. */
static int64_t widest_size(const struct recipe *recipe) {
    const struct settings *settings = &recipe->settings;
    const int64_t columns = recipe->corrections.columns;
    if (isnan(settings->center))
        return voxels_for(recipe,
                          settings->weighting == WEIGHTING_AUTO || settings->weighting == WEIGHTING_OFFSET
                              ? 2 * columns
                              : columns);
    const double off_middle = binned_center(settings, settings->center) - (double)(columns - 1) / 2;
    return voxels_for(
        recipe, columns + (may_be_offset(recipe, off_middle) ? (int64_t)ceil(2 * fabs(off_middle)) : 0));
}

static bool begin_grid(struct recipe *recipe, struct error *error) {
    const int64_t stated = recipe->settings.size;
    const int64_t size = stated > 0 ? stated : voxels_for(recipe, recipe->corrections.columns);
    const int64_t widest = stated > 0 ? stated : widest_size(recipe);
    if (size > MAX_SLICE_WIDTH)
        return fail(error, STATUS_LIMIT,
                    "a slice would be over %d voxels wide: set size, or raise voxel_size", MAX_SLICE_WIDTH);
    if (!make_grid(recipe, size, widest, error))
        return false;
    if (recipe->settings.beam == BEAM_PARALLEL)
        return true;
    if (!cone_set_reach(recipe, grid_reach(&recipe->grid), error))
        return false;
    /* A grid that grows moves no voxel further than its corners, and its circle's edge less. */
    recipe->cone.reach +=
        (recipe->cone.reach == recipe->grid.mask_radius ? 0.5 : M_SQRT1_2) * (double)(widest - size);
    return true;
}

bool recipe_begin(struct recipe *recipe, const struct settings *given, const struct scan_shape *scan,
                  struct error *error) {
    *recipe = (struct recipe){.scan = *scan, .settings = *given};
    struct settings *settings = &recipe->settings;
    const bool states_center_rows = settings->center_rows.first > 0 || settings->center_rows.end >= 0;
    if (isnan(settings->center_row))
        settings->center_row = (double)(scan->rows - 1) / 2;
    if (!close_range(&settings->rows, scan->rows, "rows", "rows", error) ||
        !close_range(&settings->columns, scan->columns, "columns", "columns", error) ||
        !close_range(&settings->frames, scan->frames, "frames", "frames", error) ||
        (states_center_rows &&
         !close_range(&settings->center_rows, scan->rows, "center_rows", "rows", error)) ||
        !check_settings(settings, scan, error) || !settle_method(settings, error) ||
        !(settings->beam == BEAM_CONE ? cone_begin(recipe, error) : cone_check_absent(recipe, error)) ||
        !corrections_plan(&recipe->corrections, settings, scan, error))
        return false;
    if (settings->beam == BEAM_PARALLEL) {
        recipe->slices = (struct range){settings->rows.first / settings->bin,
                                        divide_up(settings->rows.end, settings->bin)};
        recipe->voxel_size_m = settings->pixel_size * (double)settings->bin;
    }
    recipe->unit_scale = settings->unit == UNIT_PER_MM   ? 1e-3 / recipe->voxel_size_m
                         : settings->unit == UNIT_PER_CM ? 1e-2 / recipe->voxel_size_m
                                                         : 1;
    return begin_grid(recipe, error);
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

/* `center` is binned, and `overlap` is the columns from it to the nearer edge's. */
static bool settle_weighting(struct recipe *recipe, double center, double overlap, struct arc arc,
                             struct error *error) {
    struct settings *settings = &recipe->settings;
    const bool full_turn = arc_is_full_turn(arc);
    if (full_turn && may_be_offset(recipe, center - (recipe->corrections.columns - 1) / 2.0))
        settings->weighting = WEIGHTING_OFFSET;
    const bool offset = settings->weighting == WEIGHTING_OFFSET;
    if (offset && !full_turn)
        return fail(error, STATUS_INVALID, "weighting offset needs angles over a full turn");
    if ((offset || settings->beam == BEAM_CONE) && overlap < (offset ? 1 : 0))
        return fail(error, STATUS_INVALID, "%s needs the center, %g, inside the columns in use",
                    offset ? "weighting offset" : "beam cone", settings->center);
    if (settings->rotation == ROTATION_CCW)
        arc.start_rad = -arc.start_rad - arc.span_rad;
    if (settings->beam == BEAM_CONE)
        return cone_settle_weighting(recipe, arc, overlap, error);
    settings->weighting = offset ? WEIGHTING_OFFSET : WEIGHTING_UNIFORM;
    recipe->weighs_full_turn = offset;
    return true;
}

/* Narrows the mask to the field, which ends `edge` columns from the axis, and says how far voxels project. */
static bool fit_cone(struct recipe *recipe, double edge, double *reach, struct error *error) {
    struct slice_grid *grid = &recipe->grid;
    if (!cone_set_reach(recipe, grid_reach(grid), error))
        return false;
    if (recipe->cone.masked)
        grid->mask_radius = fmin(grid->mask_radius, cone_radius_at(&recipe->cone, edge));
    recipe->cone.reach = grid_reach(grid);
    *reach = cone_columns_at(&recipe->cone, recipe->cone.reach);
    return *reach <= FURTHEST_COLUMNS ||
           fail(error, STATUS_LIMIT,
                "the volume would project %.3g columns from the axis: lower size or voxel_size", *reach);
}

bool recipe_finish(struct recipe *recipe, double detector_center, struct arc arc, struct error *error) {
    if (recipe->projects)
        return true;
    struct settings *settings = &recipe->settings;
    const int columns = recipe->corrections.columns;
    const double center = binned_center(settings, detector_center);
    const double off_middle = center - (columns - 1) / 2.0;
    const double overlap = (columns - 1) / 2.0 - fabs(off_middle);
    settings->center = detector_center;
    if (!settle_weighting(recipe, center, overlap, arc, error))
        return false;
    const bool offset = settings->weighting == WEIGHTING_OFFSET;
    struct range field = {0, columns};
    if (offset && off_middle > 0)
        field.end += (int64_t)ceil(2 * off_middle);
    else if (offset)
        field.first -= (int64_t)ceil(-2 * off_middle);

    if (settings->size < 0)
        settings->size = min64(MAX_SLICE_WIDTH, voxels_for(recipe, range_count(field)));
    if (!make_grid(recipe, settings->size, settings->size, error))
        return false;
    double reach = grid_reach(&recipe->grid);
    const double edge = 0.5 + (offset ? columns - 1 - overlap : overlap);
    if (settings->beam == BEAM_CONE && !fit_cone(recipe, edge, &reach, error))
        return false;
    /* Steep weights leave a large odd part in the filtered rows. It cancels between opposed views only if
     * their columns fall on each other, or else it makes a ring. */
    const double axis = offset && pow(overlap, 3) < NARROW_OVERLAP * columns ? round(2 * center) / 2 : center;
    recipe->corrections.axis_shift = (float)(center - axis);
    recipe->corrections.any |= axis != center;
    recipe->row = make_row(columns, field, axis, reach);
    recipe->row.arc_step_rad = recipe->cone.arc ? 1 / recipe->cone.focal_columns : 0;
    /* Unfiltered, padding would itself be back-projected. */
    recipe->row.zero_padding = settings->padding == PADDING_ZERO || settings->filter == FILTER_NONE;
    recipe->row.axis_column = (float)axis;
    recipe->row.overlap_slope = offset ? (float)(1 / (off_middle > 0 ? axis - (columns - 1) : axis)) : 0;
    return true;
}

struct range recipe_sinograms_for(const struct recipe *recipe, struct range slices) {
    return recipe->settings.beam == BEAM_CONE ? cone_sinograms_for(&recipe->cone, slices) : slices;
}

struct range recipe_rows_for(const struct recipe *recipe, struct range slices) {
    return corrections_rows(&recipe->corrections, recipe_sinograms_for(recipe, slices));
}

struct range recipe_widest_slab(const struct recipe *recipe, int64_t slices) {
    if (recipe->settings.beam == BEAM_PARALLEL)
        return corrections_widest_run(&recipe->corrections, slices);
    struct range widest = {recipe->slices.first, min64(recipe->slices.first + slices, recipe->slices.end)};
    int64_t most = 0;
    for (struct range slab = widest; slab.end <= recipe->slices.end; slab.first++, slab.end++) {
        const int64_t rows = range_count(recipe_rows_for(recipe, slab));
        widest = rows > most ? slab : widest;
        most = max64(most, rows);
    }
    return widest;
}

int64_t recipe_rows_per_slice(const struct recipe *recipe) {
    const struct corrections *plan = &recipe->corrections;
    return recipe->settings.beam == BEAM_CONE
               ? range_count(recipe_rows_for(recipe, recipe_widest_slab(recipe, 1)))
               : min64(plan->scan_rows, (2 * (int64_t)plan->halo + 1) * plan->bin);
}

bool recipe_uses_stack(const struct recipe *recipe, int stack) {
    const bool counts = recipe->settings.values == VALUES_COUNTS;
    return stack == STACK_FLATS   ? counts && isnan(recipe->settings.white)
           : stack == STACK_DARKS ? counts && recipe->scan.darks > 0
                                  : true;
}

bool recipe_converts(const struct recipe *recipe) {
    return recipe->settings.output_type != PIXEL_FLOAT32;
}

int64_t recipe_slice_bytes(const struct recipe *recipe) {
    return (int64_t)recipe->grid.width * recipe->grid.height * pixel_bytes(recipe->settings.output_type);
}

double recipe_output_scale(const struct recipe *recipe) {
    return recipe->unit_scale * (recipe->settings.beam == BEAM_CONE ? recipe->cone.scale : 1);
}

double recipe_updates(const struct recipe *recipe) {
    return (double)recipe->grid.width * recipe->grid.height * (double)range_count(recipe->settings.frames);
}
