#include "gpu/host/filter.h"

#include <omp.h>
#include <string.h>

#include "gpu/device.h"
#include "gpu/host/convolve.h"
#include "gpu/host/correct.h"
#include "gpu/shift.h"
#include "proto/plan/feldkamp.h"

/* Slabs and pictures are worked on by different threads. OpenMP's threads must be handed what they need of
 * it.
 */
static _Thread_local struct {
    struct convolution convolution;
    struct scratch rows;
} filter;

void host_filter_free(void) {
    convolution_free(&filter.convolution);
    scratch_free(&filter.rows);
    host_correct_free();
}

/* Fills one of the rows that lie side by side. */
static unsigned load_view(const struct slab *slab, int64_t slice, int view, float (*padded)[CONVOLVE_ROWS],
                          int lane) {
    const struct row_layout row = slab->recipe.row;
    const struct raw_line line = slab_line(slab, slice, view);
    const float weight = slab->views.list[view].weight;
    unsigned repaired = 0;
    for (int k = 0; k < row.columns; k++)
        padded[row.pad_left + k][lane] = weight * line_attenuation(&line, k, &repaired);
    return repaired;
}

static void pad_ends(const struct row_layout *row, float (*padded)[CONVOLVE_ROWS]) {
    const int last = row->pad_left + row->columns - 1;
    const float zeros[CONVOLVE_ROWS] = {0};
    for (int p = 0; p < row->pad_left; p++)
        memcpy(padded[p], row->zero_padding ? zeros : padded[row->pad_left], sizeof zeros);
    for (int p = last + 1; p < row->padded; p++)
        memcpy(padded[p], row->zero_padding ? zeros : padded[last], sizeof zeros);
    for (int p = 0; row->overlap_slope != 0 && p < row->padded; p++) {
        const float share = column_weight(row, p - row->pad_left);
        for (int lane = 0; lane < CONVOLVE_ROWS; lane++)
            padded[p][lane] *= share;
    }
}

static void weigh_for_cone(const struct slab *slab, int64_t sinogram, int view,
                           float (*padded)[CONVOLVE_ROWS], int lane) {
    const struct recipe *recipe = &slab->recipe;
    const struct row_layout *row = &recipe->row;
    const struct cone_weights weights =
        cone_weights_of(&recipe->cone, row, recipe->settings.weighting == WEIGHTING_PARKER, (int)sinogram);
    const float turned = cone_turned(&recipe->cone, &slab->views.list[view]);
    float weight = cone_weight(&weights, turned, 0);
    for (int p = 0; p < row->padded; p++) {
        const int column = p - row->pad_left;
        weight = column > 0 && column < row->columns ? cone_weight(&weights, turned, column) : weight;
        padded[p][lane] *= weight;
    }
}

/* As load_view and pad_ends together, from a corrected line. */
static void load_corrected(const struct slab *slab, int64_t slice, int view, const float *line,
                           float (*padded)[CONVOLVE_ROWS], int lane) {
    const struct corrections *plan = &slab->recipe.corrections;
    const struct row_layout row = row_for_slice(&slab->recipe.row, plan, (int)slice);
    const struct shift shift = shift_for(plan, (int)slice, slab->view_shifts[view]);
    const float weight = slab->views.list[view].weight;
    for (int p = 0; p < row.padded; p++)
        padded[p][lane] = weight * padded_value(&row, line, &shift, p);
}

bool host_filter(struct slab *slab, int64_t slice, float *out, int64_t pitch, struct error *error) {
    const struct row_layout row = slab->recipe.row;
    const bool convolves = !method_rules[slab->recipe.method].by_spectra;
    const int first_bin = convolves ? row.first_bin : 0, bins = convolves ? row.bins : row.padded;
    const int64_t thread_bytes = (int64_t)sizeof(float) * CONVOLVE_ROWS * row.padded;
    if (!convolution_update(&filter.convolution, slab->recipe.settings.filter, row.padded, row.arc_step_rad))
        return fail(error, STATUS_NO_MEMORY, "no memory for the filter");
    if (!scratch_reserve(&filter.rows, omp_get_max_threads() * thread_bytes, error))
        return false;
    const float *sinogram = NULL;
    if (slab->corrects && !host_correct(slab, slice, &sinogram, error))
        return false;
    const int64_t line_pitch = slab->recipe.corrections.pitch;
    const struct convolution *convolution = &filter.convolution;
    char *const all_rows = filter.rows.memory;
    int64_t repaired = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : repaired)
    for (int first = 0; first < slab->views.count; first += CONVOLVE_ROWS) {
        float(*padded)[CONVOLVE_ROWS] = (void *)(all_rows + omp_get_thread_num() * thread_bytes);
        const int count = (int)min64(CONVOLVE_ROWS, slab->views.count - first);

        if (count < CONVOLVE_ROWS)
            memset(padded, 0, (size_t)thread_bytes);
        for (int lane = 0; lane < count; lane++)
            if (sinogram)
                load_corrected(slab, slice, first + lane, sinogram + (first + lane) * line_pitch, padded,
                               lane);
            else
                repaired += load_view(slab, slice, first + lane, padded, lane);
        if (!sinogram)
            pad_ends(&row, padded);
        for (int lane = 0; cone_diverges(&slab->recipe.cone) && lane < count; lane++)
            weigh_for_cone(slab, slice, first + lane, padded, lane);
        if (convolves)
            convolve(convolution, padded);
        for (int lane = 0; lane < count; lane++)
            for (int bin = 0; bin < bins; bin++)
                out[(first + lane) * pitch + bin] = padded[first_bin + bin][lane];
        report_progress();
    }
    if (!sinogram)
        slab->repaired[slice - slab->slices.first] = repaired;
    return true;
}
