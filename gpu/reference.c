#include "gpu/reference.h"

#include <stdlib.h>

#include "gpu/filter.h"
#include "gpu/shift.h"

/* The filter's response to one pixel, for a circular convolution of `length`. */
static void make_taps(int filter, int length, double *taps, double *gains, double *cosines) {
    for (int n = 0; n < length; n++)
        cosines[n] = cos(2 * M_PI * n / length);
    for (int64_t k = 0; k < length; k++) {
        double ramp = 0.25;
        for (int n = 1; n < length / 2; n += 2)
            ramp -= 2 * cosines[k * n & (length - 1)] / (M_PI * M_PI * n * n);
        const double frequency = (double)min64(k, length - k) / length;
        gains[k] = filter == FILTER_NONE ? 1 : ramp * filter_window(filter, frequency);
    }
    for (int n = 0; n < length; n++) {
        taps[n] = 0;
        for (int64_t k = 0; k < length; k++)
            taps[n] += gains[k] * cosines[k * n & (length - 1)] / length;
    }
}

static void pad_line(const struct slab *slab, int64_t slice, int view, float *measured, double *padded) {
    const struct corrections *plan = &slab->recipe.corrections;
    const struct row_layout row = row_for_slice(&slab->recipe.row, plan, (int)slice);
    const struct shift shift = shift_for(plan, (int)slice, slab->view_shifts[view]);
    const struct raw_line line = slab_line(slab, slice, view);
    unsigned repaired = 0;
    for (int k = 0; k < row.columns; k++)
        measured[k] = line_attenuation(&line, k, &repaired);
    for (int p = 0; p < row.padded; p++)
        padded[p] = padded_value(&row, measured, &shift, p);
}

/* The filtered row at one position, worked out when it is first asked for. */
static double filtered_at(int position, int length, const double *padded, const double *taps, double *known) {
    if (isnan(known[position])) {
        double sum = 0;
        for (int p = 0; p < length; p++)
            sum += padded[p] * taps[(position - p) & (length - 1)];
        known[position] = sum;
    }
    return known[position];
}

/* The samples are spread over the slice by the golden ratio. */
static int64_t sample_voxel(int64_t sample, int64_t samples, int64_t voxels) {
    return samples == voxels ? sample
                             : (int64_t)(fmod((double)sample * 0.6180339887498949, 1) * (double)voxels);
}

static void add_view(const struct slab *slab, int view_index, const double *padded, const double *taps,
                     double *known, double *sums, int64_t samples) {
    const struct recipe *recipe = &slab->recipe;
    const struct slice_grid *grid = &recipe->grid;
    const struct view *view = &slab->views.list[view_index];
    const int length = recipe->row.padded;
    for (int p = 0; p < length; p++)
        known[p] = NAN;
    for (int64_t i = 0; i < samples; i++) {
        const int64_t voxel = sample_voxel(i, samples, (int64_t)grid->width * grid->height);
        const int64_t col = voxel % grid->width, row = voxel / grid->width;
        const double x = grid->x0 + (double)col, y = grid->y0 - (double)row;
        if (x * x + y * y > grid->mask_radius * grid->mask_radius)
            continue;
        double at = recipe->row.first_bin + recipe->row.axis_bin + x * view->cos + y * view->sin;
        if (recipe->settings.interpolation == INTERPOLATION_NEAREST)
            at = floor(at + 0.5);
        else if (recipe->settings.interpolation == INTERPOLATION_OVERSAMPLED)
            at = floor(4 * at + 0.5) / 4;
        const int left = (int)floor(at);
        sums[i] += view->weight * ((left + 1 - at) * filtered_at(left, length, padded, taps, known) +
                                   (at - left) * filtered_at(left + 1, length, padded, taps, known));
    }
}

double reference_error(const struct slab *slab, int64_t slice, const float *voxels, int64_t samples) {
    const int64_t count = (int64_t)slab->recipe.grid.width * slab->recipe.grid.height;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(voxels[i]))
            return NAN;
    samples = min64(samples, count);
    const int length = slab->recipe.row.padded;
    double *taps = calloc(3 * (size_t)length + (size_t)samples, sizeof *taps);
    float *measured = calloc((size_t)length, sizeof *measured);
    if (!taps || !measured) {
        free(taps);
        free(measured);
        return NAN;
    }
    double *padded = taps + length, *known = padded + length, *sums = known + length;
    make_taps(slab->recipe.settings.filter, length, taps, padded, known);
    for (int view = 0; view < slab->views.count; view++) {
        pad_line(slab, slice, view, measured, padded);
        add_view(slab, view, padded, taps, known, sums, samples);
    }
    double difference = 0, norm = 0;
    for (int64_t i = 0; i < samples; i++) {
        const double wanted = sums[i] * slab_output_scale(slab);
        difference += pow(voxels[sample_voxel(i, samples, count)] - wanted, 2);
        norm += wanted * wanted;
    }
    free(taps);
    free(measured);
    return difference == 0 ? 0 : sqrt(difference / norm);
}
