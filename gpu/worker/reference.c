#include "gpu/worker/reference.h"

#include <complex.h>
#include <stdlib.h>

#include "gpu/filter.h"
#include "gpu/shift.h"
#include "proto/plan/feldkamp.h"
#include "proto/plan/geometry.h"

/* Ties round up, whatever the last bits of a sine. */
#define TIE 1e-11

/* The filter's gains, and its response to one pixel, for a circular convolution of `length`. */
static void make_taps(const struct recipe *recipe, double *taps, double *gains, double *cosines) {
    const int filter = recipe->settings.filter, length = recipe->row.padded;
    for (int n = 0; n < length; n++) {
        cosines[n] = cos(2 * M_PI * n / length);
        taps[n] = filter_arc_factor(n, recipe->row.arc_step_rad);
    }
    for (int64_t k = 0; k < length; k++) {
        double ramp = 0.25;
        for (int n = 1; n < length / 2; n += 2)
            ramp -= 2 * taps[n] * cosines[k * n & (length - 1)] / (M_PI * M_PI * n * n);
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

    const struct cone *cone = &slab->recipe.cone;
    const struct cone_weights weights =
        cone_weights_of(cone, &row, slab->recipe.settings.weighting == WEIGHTING_PARKER, (int)slice);
    for (int p = 0; p < row.padded; p++)
        padded[p] = (double)padded_value(&row, measured, &shift, p) *
                    cone_weight(&weights, cone_turned(cone, &slab->views.list[view]), p - row.pad_left);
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

/* The filtered row anywhere, as the sum of its waves. */
static double band_limited_at(double position, int length, const double complex *waves) {
    const double complex step = cexp(2 * M_PI * I * position / length);
    double complex sum = 0;
    for (int k = length / 2; k >= 0; k--)
        sum = sum * step + waves[k];
    return creal(sum);
}

/* Those of the negative frequencies are their conjugates. `waves` has room for two rows. */
static void find_waves(const double *padded, const double *gains, int length, double complex *waves) {
    for (int p = 0; p < length; p++)
        waves[length + p] = padded[p];
    transform_exactly(waves + length, length);
    for (int k = 0; k <= length / 2; k++)
        waves[k] =
            waves[length + reverse_bits(k, length)] * gains[k] * (k == 0 || 2 * k == length ? 1 : 2) / length;
}

/* The samples are spread over the slice by the golden ratio. */
static int64_t sample_voxel(int64_t sample, int64_t samples, int64_t voxels) {
    return samples == voxels ? sample
                             : (int64_t)(fmod((double)sample * 0.6180339887498949, 1) * (double)voxels);
}

struct sampling {
    int64_t slice, samples;
    double *sums;
    double *taps, *gains, *padded, *known;
    float *measured;
    double complex *waves;
};

static void take_line(const struct slab *slab, int64_t sinogram, int view, const struct sampling *sampling) {
    const int length = slab->recipe.row.padded;
    pad_line(slab, sinogram, view, sampling->measured, sampling->padded);
    for (int p = 0; p < length; p++)
        sampling->known[p] = NAN;
    if (recipe_interpolation(&slab->recipe) == INTERPOLATION_BAND_LIMITED)
        find_waves(sampling->padded, sampling->gains, length, sampling->waves);
}

static void add_line(const struct slab *slab, int64_t sinogram, int view_index,
                     const struct sampling *sampling) {
    const struct recipe *recipe = &slab->recipe;
    const struct slice_grid *grid = &recipe->grid;
    const struct view *view = &slab->views.list[view_index];
    const int length = recipe->row.padded;
    const double *padded = sampling->padded, *taps = sampling->taps;
    double *known = sampling->known;
    const int interpolation = recipe_interpolation(recipe);
    bool is_taken = false;
    for (int64_t i = 0; i < sampling->samples; i++) {
        const int64_t voxel = sample_voxel(i, sampling->samples, (int64_t)grid->width * grid->height);
        const int64_t col = voxel % grid->width, row = voxel / grid->width;
        const double x = grid->x0 + (double)col, y = grid->y0 - (double)row;
        struct shadow shadow =
            geometry_of(recipe)->shadow(recipe, view, &slab->sights[view_index], x, y, sampling->slice);
        shadow.weight *= fmax(0, 1 - fabs(shadow.sinogram - (double)sinogram));
        if (!(fabs(shadow.weight) > 0))
            continue;
        if (!is_taken)
            take_line(slab, sinogram, view_index, sampling);
        is_taken = true;
        double at = recipe->row.first_bin + recipe->row.axis_bin + shadow.columns;
        if (interpolation == INTERPOLATION_NEAREST)
            at = floor(at + 0.5 + TIE);
        else if (interpolation == INTERPOLATION_OVERSAMPLED)
            at = floor(4 * at + 0.5 + TIE) / 4;
        const int left = (int)floor(at);
        sampling->sums[i] += view->weight * shadow.weight *
                             (interpolation == INTERPOLATION_BAND_LIMITED
                                  ? band_limited_at(at, length, sampling->waves)
                                  : (left + 1 - at) * filtered_at(left, length, padded, taps, known) +
                                        (at - left) * filtered_at(left + 1, length, padded, taps, known));
    }
}

/* The sampled voxels of a slice. */
static bool reconstruct(const struct slab *slab, int64_t slice, int64_t samples, double *sums) {
    const int length = slab->recipe.row.padded;
    double *taps = calloc(8 * (size_t)length, sizeof *taps);
    float *measured = calloc((size_t)length, sizeof *measured);
    if (!taps || !measured) {
        free(taps);
        free(measured);
        return false;
    }
    double *padded = taps + length, *known = padded + length, *gains = known + length;
    make_taps(&slab->recipe, taps, gains, known);
    const struct sampling sampling = {
        slice, samples, sums, taps, gains, padded, known, measured, (double complex *)(gains + length)};
    /* One more on either side than the slab was given, so that a row which it lacks would show. */
    struct range sinograms = recipe_sinograms_for(&slab->recipe, (struct range){slice, slice + 1});
    if (!geometry_of(&slab->recipe)->slices_are_rows && !slab->gain)
        sinograms =
            (struct range){max64(0, sinograms.first - 1), min64(slab->recipe.cone.rows, sinograms.end + 1)};
    struct slab pass = *slab;
    for (int *moment = &pass.recipe.cone.moment; *moment <= slab->recipe.path.helix.steep; ++*moment)
        for (int64_t sinogram = sinograms.first; samples > 0 && sinogram < sinograms.end; sinogram++)
            for (int view = 0; view < slab->views.count; view++)
                add_line(&pass, sinogram, view, &sampling);
    for (int64_t i = 0; i < samples; i++)
        sums[i] *= slab_output_scale(slab);
    free(taps);
    free(measured);
    return true;
}

static double voxel_or_zero(const struct slab *slab, int64_t slice, double row, double col) {
    const struct scan_shape *volume = &slab->recipe.scan;
    return row < 0 || row >= (double)volume->frames || col < 0 || col >= (double)volume->columns
               ? 0
               : ((const float *)stack_line(&slab->stacks[STACK_PROJECTIONS], slice,
                                            (int64_t)row))[(int64_t)col];
}

/* Of the ray x cos + y sin = across. */
static double line_integral(const struct slab *slab, int64_t slice, const struct view *view, double across) {
    const double middle_row = (double)(slab->recipe.scan.frames - 1) / 2,
                 middle_col = (double)(slab->recipe.scan.columns - 1) / 2;
    const bool by_rows = fabs(view->cos) >= fabs(view->sin);
    double sum = 0;
    for (int64_t i = 0; i < (by_rows ? slab->recipe.scan.frames : slab->recipe.scan.columns); i++) {
        const double line = (double)i;
        const double at = by_rows ? middle_col + (across - (middle_row - line) * view->sin) / view->cos
                                  : middle_row - (across - (line - middle_col) * view->cos) / view->sin;
        for (int side = 0; side < 2; side++) {
            const double place = floor(at) + side;
            sum += (1 - fabs(at - place)) *
                   voxel_or_zero(slab, slice, by_rows ? line : place, by_rows ? place : line);
        }
    }
    return sum / fmax(fabs(view->cos), fabs(view->sin));
}

double reference_error(const struct slab *slab, int64_t slice, const float *result, int64_t samples) {
    const struct recipe *recipe = &slab->recipe;
    const int64_t columns = recipe_output_width(recipe), count = recipe_output_pixels(recipe);
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(result[i]))
            return NAN;
    samples = min64(samples, count);
    double *wanted = calloc((size_t)samples + 1, sizeof *wanted), difference = 0, norm = 0;
    const bool ok = wanted && (recipe->projected_views || reconstruct(slab, slice, samples, wanted));
    for (int64_t i = 0; ok && i < samples; i++) {
        const int64_t at = sample_voxel(i, samples, count);
        if (recipe->projected_views)
            wanted[i] = line_integral(slab, slice, &slab->views.list[at / columns],
                                      (double)(at % columns) - recipe->settings.center);
        difference += pow(result[at] - wanted[i], 2);
        norm += wanted[i] * wanted[i];
    }
    free(wanted);
    return !ok ? NAN : difference == 0 ? 0 : sqrt(difference / norm);
}
