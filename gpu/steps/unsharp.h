/* An unsharp mask: each projection gains `amount` times what a Gaussian blur would take from it. It works on
 * the gathered views of phase.h. Both filters are linear, so this one may come first. */
#pragma once

#include "gpu/steps/phase.h"

/* Of `count` places that lie `stride` apart from `first` on, about place `middle`. The ends continue. */
EVERYWHERE void blur_lanes(const struct corrections *plan, const float *first, int64_t stride, int middle,
                           int count, float *mean) {
    const float fall = expf(-0.5F / (plan->unsharp_sigma * plan->unsharp_sigma));
    float weight = 1, ratio = fall, total = 1;
    for (int lane = 0; lane < VIEW_LANES; lane++)
        mean[lane] = first[middle * stride + lane];
    for (int n = 1; n <= plan->unsharp_reach; n++) {
        weight *= ratio;
        ratio *= fall * fall;
        total += 2 * weight;
        const float *before = first + clamp_index(middle - n, count) * stride,
                    *after = first + clamp_index(middle + n, count) * stride;
        for (int lane = 0; lane < VIEW_LANES; lane++)
            mean[lane] += weight * (before[lane] + after[lane]);
    }
    for (int lane = 0; lane < VIEW_LANES; lane++)
        mean[lane] /= total;
}

STEP(blur_along_rows, struct retrieval) {
    const struct corrections *plan = &job->batch.of.plan;
    float mean[VIEW_LANES], *out = job->blurred + (retrieval_in(job, y, z, x) - job->in);
    blur_lanes(plan, retrieval_in(job, y, z, 0), VIEW_LANES, x, plan->columns, mean);
    for (int lane = 0; lane < VIEW_LANES; lane++)
        out[lane] = mean[lane];
}

STEP(subtract_blur, struct retrieval) {
    const struct corrections *plan = &job->batch.of.plan;
    float mean[VIEW_LANES], *own = retrieval_in(job, y, z, x);
    blur_lanes(plan, job->blurred + (retrieval_in(job, y, 0, x) - job->in), job->pitch, z, job->rows, mean);
    for (int lane = 0; lane < VIEW_LANES; lane++)
        own[lane] += plan->unsharp_amount * (own[lane] - mean[lane]);
}

/* Where no phase retrieval follows, the views are attenuation already. */
STEP(store_sharpened, struct retrieval) {
    const float value = retrieval_in(job, y / VIEW_LANES, job->rows_before + z, x)[y % VIEW_LANES];
    sinogram_line(&job->batch.of, z, job->batch.first_view + y)[x] =
        undo_hardening(&job->batch.of.plan, value);
}

static inline void sharpen_views(const struct retrieval *job, int groups) {
    blur_along_rows(job, job->batch.of.plan.columns, groups, job->rows);
    subtract_blur(job, job->batch.of.plan.columns, groups, job->rows);
}
