#include "client/tomoctl/cone.h"

#include <math.h>

/* Of the field's radius to the source's distance, so that the estimate stays finite. */
#define WIDEST_FIELD 0.9

static double at_axis(const struct settings *settings, double length) {
    return length * settings->source_axis / settings->source_detector;
}

static double row_height(const struct settings *settings) {
    return at_axis(settings, isnan(settings->pixel_height) ? settings->pixel_size : settings->pixel_height);
}

static double binned_pixel(const struct settings *settings) {
    return at_axis(settings, settings->pixel_size) * (double)settings->bin;
}

static double voxel_side(const struct settings *settings) {
    return isnan(settings->voxel_size) ? binned_pixel(settings) : settings->voxel_size;
}

double cone_spread_rows(const struct input *input, struct range rows) {
    const struct settings *settings = &input->settings;
    if (settings->beam != BEAM_CONE)
        return 0;
    const double columns = (double)input->source.columns, center_row = input_center_row(input);
    const double reach = fmax(columns / 2, fmax(settings->center, columns - settings->center));
    const double radius = settings->size > 0 ? (double)settings->size * voxel_side(settings) / 2
                                             : reach * at_axis(settings, settings->pixel_size);
    const double share =
        fmin(WIDEST_FIELD, radius * (settings->mask == MASK_NONE ? M_SQRT2 : 1) / settings->source_axis);
    const double height = fmax(center_row - (double)rows.first, (double)rows.end - center_row);
    return fmin((double)input->source.rows, height / (1 - share) - height / (1 + share));
}

double cone_widening(const struct input *input) {
    const struct settings *settings = &input->settings;
    return settings->beam == BEAM_CONE
               ? fmax(1, at_axis(settings, settings->pixel_size) / voxel_side(settings))
               : 1;
}

/* The heights of the first and the last of the slices that are asked for, chosen as the daemon does. */
static struct interval asked_heights(const struct input *input) {
    const struct settings *settings = &input->settings;
    const struct range rows = input_rows(input), asked = settings->slice_range;
    const double voxel = voxel_side(settings), height = row_height(settings);
    const int64_t binned_rows = input->source.rows / settings->bin * settings->bin;
    const double slices = settings->slices > 0 ? (double)settings->slices
                                               : fmax(1, round((double)binned_rows * height / voxel));
    const double bottom = settings->volume_offset_z - (slices - 1) / 2 * voxel;
    double first = (double)asked.first, end = asked.end < 0 ? slices : (double)asked.end;
    if (range_count(rows) < input->source.rows) {
        const double edge = input_center_row(input) + 0.5;
        first = fmax(first, ceil((((double)rows.first - edge) * height - bottom) / voxel));
        end = fmin(end, ceil((((double)rows.end - edge) * height - bottom) / voxel));
    }
    return (struct interval){bottom + first * voxel, bottom + (end - 1) * voxel};
}

struct range cone_rows(const struct input *input) {
    if (input->settings.beam != BEAM_CONE)
        return input_rows(input);
    const struct interval z = asked_heights(input);
    const double height = row_height(&input->settings), center_row = input_center_row(input);
    const double last = (double)(input->source.rows - 1);
    const double first = fmin(last, fmax(0, floor(center_row + z.low / height)));
    return (struct range){(int64_t)first,
                          (int64_t)fmin(last, fmax(first, ceil(center_row + z.high / height))) + 1};
}

double cone_middle_z(const struct input *input) {
    const struct interval z = asked_heights(input);
    const double voxel = voxel_side(&input->settings);
    return z.low + ceil(round((z.high - z.low) / voxel) / 2) * voxel;
}
