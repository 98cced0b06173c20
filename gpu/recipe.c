#include "gpu/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "proto/pixels.h"

/* A full turn is taken for an offset-axis scan when the axis is this share of the width off the middle. */
#define OFFSET_AXIS_SHARE 0.1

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
    const char *pending = settings->center_slope != 0                                 ? "center_slope"
                          : settings->columns.first > 0 || settings->columns.end >= 0 ? "columns"
                          : settings->bin > 1                                         ? "bin"
                          : strcmp(settings->roi, "all") != 0                         ? "roi"
                          : settings->flats_before >= 0                               ? "flats_before"
                          : !isnan(settings->zingers)                                 ? "zingers"
                          : !isnan(settings->delta_beta)                              ? "delta_beta"
                          : strcmp(settings->beam_hardening, "none") != 0             ? "beam_hardening"
                          : settings->rings != RINGS_NONE                             ? "rings"
                                                                                      : NULL;
    if (pending)
        return fail(error, STATUS_UNSUPPORTED, "the setting %s is not available yet", pending);
    if (range_count(settings->frames) > MAX_JOB_FRAMES)
        return fail(error, STATUS_LIMIT, "a job takes at most %d frames, not %" PRId64 ": set frames",
                    MAX_JOB_FRAMES, range_count(settings->frames));
    if (settings->values == VALUES_COUNTS && scan->flats == 0 && isnan(settings->white))
        return fail(error, STATUS_INVALID,
                    "the scan has no flats: give --flats, or the open beam's counts as --white, or "
                    "--values transmission or --values attenuation if it is already corrected");
    if (settings->center < (double)-scan->columns || settings->center > 2.0 * (double)scan->columns)
        return fail(error, STATUS_INVALID,
                    "center is %g, more than a detector's width from columns 0:%" PRId64, settings->center,
                    scan->columns);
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

static struct slice_grid make_grid(int64_t size, int mask) {
    const double middle = (double)(size - 1) / 2;
    return (struct slice_grid){(int)size, (int)size, -middle, middle,
                               mask == MASK_CIRCLE ? (double)size / 2 : INFINITY};
}

bool recipe_begin(struct recipe *recipe, const struct settings *given, const struct scan_shape *scan,
                  struct error *error) {
    *recipe = (struct recipe){.scan = *scan, .settings = *given};
    struct settings *settings = &recipe->settings;
    const bool states_center_rows = settings->center_rows.first > 0 || settings->center_rows.end >= 0;
    if (!close_range(&settings->rows, scan->rows, "rows", "rows", error) ||
        !close_range(&settings->frames, scan->frames, "frames", "frames", error) ||
        (states_center_rows &&
         !close_range(&settings->center_rows, scan->rows, "center_rows", "rows", error)) ||
        !check_settings(settings, scan, error))
        return false;
    recipe->slices = settings->rows;
    recipe->voxel_size_m = settings->pixel_size;
    recipe->grid = make_grid(settings->size > 0 ? settings->size : scan->columns, settings->mask);
    recipe->unit_scale = settings->unit == UNIT_PER_MM   ? 1e-3 / settings->pixel_size
                         : settings->unit == UNIT_PER_CM ? 1e-2 / settings->pixel_size
                                                         : 1;
    return true;
}

/* How far from the axis the furthest voxel lies. */
static double grid_reach(const struct slice_grid *grid) {
    const double x = fmax(fabs(grid->x0), fabs(grid->x0 + grid->width - 1));
    const double y = fmax(fabs(grid->y0), fabs(grid->y0 - grid->height + 1));
    return fmin(hypot(x, y), grid->mask_radius);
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

bool recipe_finish(struct recipe *recipe, double center, bool full_turn, struct error *error) {
    struct settings *settings = &recipe->settings;
    const int columns = (int)recipe->scan.columns;
    const double off_middle = center - (columns - 1) / 2.0;
    const double overlap = (columns - 1) / 2.0 - fabs(off_middle);
    settings->center = center;
    if (settings->weighting == WEIGHTING_AUTO)
        settings->weighting = full_turn && overlap >= 1 && fabs(off_middle) > OFFSET_AXIS_SHARE * columns
                                  ? WEIGHTING_OFFSET
                                  : WEIGHTING_UNIFORM;

    const bool offset = settings->weighting == WEIGHTING_OFFSET;
    if (offset && !full_turn)
        return fail(error, STATUS_INVALID, "weighting offset needs angles over a full turn");
    if (offset && overlap < 1)
        return fail(error, STATUS_INVALID, "weighting offset needs the center, %g, inside the detector",
                    center);
    struct range field = {0, columns};
    if (offset && off_middle > 0)
        field.end += (int64_t)ceil(2 * off_middle);
    else if (offset)
        field.first -= (int64_t)ceil(-2 * off_middle);

    if (settings->size < 0)
        settings->size = range_count(field);
    recipe->grid = make_grid(settings->size, settings->mask);
    recipe->row = make_row(columns, field, center, grid_reach(&recipe->grid));
    /* Unfiltered, padding would itself be back-projected. */
    recipe->row.zero_padding = settings->padding == PADDING_ZERO || settings->filter == FILTER_NONE;
    recipe->row.axis_column = (float)center;
    recipe->row.overlap_slope = offset ? (float)((off_middle > 0 ? -1 : 1) / overlap) : 0;
    return true;
}

struct range recipe_rows_for(const struct recipe *recipe, struct range slices) {
    (void)recipe;
    return slices;
}

int64_t recipe_rows_per_slice(const struct recipe *recipe) {
    (void)recipe;
    return 1;
}

bool recipe_uses_stack(const struct recipe *recipe, int stack) {
    const bool counts = recipe->settings.values == VALUES_COUNTS;
    return stack == STACK_FLATS   ? counts && isnan(recipe->settings.white)
           : stack == STACK_DARKS ? counts && recipe->scan.darks > 0
                                  : true;
}

int64_t recipe_slice_bytes(const struct recipe *recipe) {
    return (int64_t)recipe->grid.width * recipe->grid.height * pixel_bytes(recipe->settings.output_type);
}

double recipe_updates(const struct recipe *recipe) {
    return (double)recipe->grid.width * recipe->grid.height * (double)range_count(recipe->settings.frames);
}
