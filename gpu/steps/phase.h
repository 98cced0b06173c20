/* Paganin's phase retrieval: each projection's transmission is divided by 1 - area * Laplacian, with the
 * five-point Laplacian of the pixel grid.
 *
 * Along a row that takes an FFT. Across rows, what is left for each frequency is a kernel q^|n|, which a
 * running sum in each direction applies at a fixed cost per row. The kernel ends `phase_reach` rows away, so
 * a slice is the same in any slab. The detector's edges are continued outwards. */
#pragma once

#include "gpu/steps/clean.h"

#define LEAST_TRANSMISSION 1e-5F

struct row_kernel {
    float ratio, beyond; /* q, and q^(phase_reach + 1) */
    float scale;
};

struct retrieval {
    struct batch batch;
    int length, rows, rows_before; /* binned rows: all, and those before the first slice */
    int64_t pitch;
    struct row_kernel *kernels; /* by position in a spectrum */
    float *in, *out;            /* [group of views][row or slice][position][VIEW_LANES] */
    float *blurred;             /* like `in`, for unsharp.h */
};

STEP(make_row_kernels, struct retrieval) {
    const struct corrections *plan = &job->batch.of.plan;
    const double area = plan->phase_area;
    const double along = 1 + area * (2 - 2 * cos(2 * M_PI * frequency_at(x, job->length) / job->length));
    const double ratio = (float)(2 * area / (along + 2 * area + sqrt(along * (along + 4 * area))));
    const double beyond = pow(ratio, plan->phase_reach + 1.0), sum = 1 + 2 * (ratio - beyond) / (1 - ratio);
    /* Subnormal numbers would slow the host down. */
    const struct row_kernel kernel = {(float)ratio, beyond > 1e-12 ? (float)beyond : 0,
                                      (float)(1 / (along * sum * job->length))};
    job->kernels[x] = kernel;
}

EVERYWHERE float *retrieval_in(const struct retrieval *job, int group, int row, int position) {
    return job->in + ((int64_t)group * job->rows + row) * job->pitch + position * VIEW_LANES;
}

EVERYWHERE float *retrieval_out(const struct retrieval *job, int group, int slice, int position) {
    return job->out + ((int64_t)group * job->batch.of.slices + slice) * job->pitch + position * VIEW_LANES;
}

STEP(gather_views, struct retrieval) {
    float *out = retrieval_in(job, y, z, x * LANES);
    for (int i = 0; i < VIEW_LANES; i++) {
        float values[LANES] = {0};
        if (y * VIEW_LANES + i < job->batch.views)
            bin_pixels(&job->batch, z, y * VIEW_LANES + i, x, values);
        for (int lane = 0; lane < LANES; lane++)
            out[lane * VIEW_LANES + i] = values[lane];
    }
}

STEP(pad_views, struct retrieval) {
    const int columns = job->batch.of.plan.columns;
    const float *edge = retrieval_in(job, y, z, 2 * x < job->length - columns ? columns - 1 : 0);
    for (int lane = 0; lane < VIEW_LANES; lane++)
        retrieval_in(job, y, z, columns + x)[lane] = edge[lane];
}

/* One side of the kernel. Going down it stores the rows above a slice, and the slice's own; going up it adds
 * those below. */
EVERYWHERE void sweep_rows(const struct retrieval *job, int group, int position, int way) {
    const struct row_kernel kernel = job->kernels[position];
    const int halo = job->batch.of.plan.phase_reach, slices = job->batch.of.slices;
    const int start = way > 0 ? 0 : slices - 1;
    float sum[VIEW_LANES] = {0};
    for (int n = halo; n > 0; n--) {
        const int row = clamp_index(job->rows_before + start - way * n, job->rows);
        for (int lane = 0; lane < VIEW_LANES; lane++)
            sum[lane] = kernel.ratio * (sum[lane] + retrieval_in(job, group, row, position)[lane]);
    }
    for (int i = 0, slice = start; i < slices; i++, slice += way) {
        const int row = job->rows_before + slice;
        const float *__restrict__ own = retrieval_in(job, group, row, position);
        const float *__restrict__ leaving =
            retrieval_in(job, group, clamp_index(row - way * halo, job->rows), position);
        float *__restrict__ out = retrieval_out(job, group, slice, position);
        for (int lane = 0; lane < VIEW_LANES; lane++) {
            out[lane] = way > 0 ? sum[lane] + own[lane] : (out[lane] + sum[lane]) * kernel.scale;
            sum[lane] = kernel.ratio * (sum[lane] + own[lane]) - kernel.beyond * leaving[lane];
        }
    }
}

STEP(smooth_across_rows, struct retrieval) {
    sweep_rows(job, y, x, 1);
    sweep_rows(job, y, x, -1);
}

STEP(store_retrieved, struct retrieval) {
    const float transmission = retrieval_out(job, y / VIEW_LANES, z, x)[y % VIEW_LANES];
    sinogram_line(&job->batch.of, z, job->batch.first_view + y)[x] =
        undo_hardening(&job->batch.of.plan, -logf(greater(transmission, LEAST_TRANSMISSION)));
}

/* For batches of up to `views`. Unless whole projections are filtered, only the batch is of use. */
static inline struct retrieval retrieval_lay_out(const struct sinograms *of, int views, struct arena *arena) {
    const struct corrections *plan = &of->plan;
    const bool retrieves = APPLIES(*plan, CORRECTION_PHASE), sharpens = APPLIES(*plan, CORRECTION_UNSHARP);
    struct retrieval job;
    memset(&job, 0, sizeof job);
    job.batch = batch_lay_out(of, views, arena);
    if (!retrieves && !sharpens)
        return job;
    job.length = retrieves ? power_of_two_from(plan->columns + 2 * plan->phase_reach) : plan->pitch;
    job.rows = (int)divide_up(job.batch.rows, plan->bin);
    job.rows_before = of->first_slice - job.batch.first_row / plan->bin;
    job.pitch = job.length * VIEW_LANES + SPECTRUM_SKEW;
    const int64_t row_bytes = 4 * job.pitch * divide_up(views, VIEW_LANES);
    job.kernels = (struct row_kernel *)arena_take(arena, job.length * (int64_t)sizeof *job.kernels);
    job.in = (float *)arena_take(arena, round_up(job.rows * row_bytes, TRANSFORM_BYTES));
    job.out = (float *)arena_take(arena, retrieves * round_up(of->slices * row_bytes, TRANSFORM_BYTES));
    job.blurred = (float *)arena_take(arena, sharpens * job.rows * row_bytes);
    return job;
}

/* From gathered views to their part of the sinograms. */
static inline bool retrieve_phase(const struct retrieval *job, int groups, struct error *error) {
    const int columns = job->batch.of.plan.columns, slices = job->batch.of.slices;
    if (job->batch.first_view == 0)
        make_row_kernels(job, job->length, 1, 1);
    pad_views(job, job->length - columns, groups, job->rows);
    if (!transform_lines(job->in, job->length, (int64_t)groups * job->rows, true, error))
        return false;
    smooth_across_rows(job, job->length, groups, 1);
    if (!transform_lines(job->out, job->length, (int64_t)groups * slices, false, error))
        return false;
    store_retrieved(job, columns, job->batch.views, slices);
    return true;
}
