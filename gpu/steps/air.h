/* Scales each measured line so that its air has a transmission of 1. */
#pragma once

#include "gpu/steps/clean.h"

/* The mean of transmissions, since that of their logarithms is too high where counts are few. */
STEP(find_air, struct batch) {
    (void)z;
    const struct corrections *plan = &job->of.plan;
    const float *line = measured_line(job, y, x - job->margin);
    const bool is_light = APPLIES(*plan, CORRECTION_PHASE), is_logarithm = !is_light && job->of.raw.gain;
    float sum = 0;
    int count = 0;
    for (int side = 0; side < 2; side++)
        for (int k = (int)plan->air[side].first; k < (int)plan->air[side].end; k++, count++)
            sum += is_logarithm ? lesser(expf(-line[k]), LARGEST_TRANSMISSION) : line[k];
    const float mean = sum / (float)count;
    job->air[y * (job->views + 2 * job->margin) + x] = is_light ? greater(mean, 1 / LARGEST_TRANSMISSION)
                                                       : is_logarithm
                                                           ? -logf(greater(mean, 1 / LARGEST_TRANSMISSION))
                                                           : mean;
}

STEP(remove_air, struct batch) {
    float *value = measured_line(job, z, y - job->margin) + x - job->margin;
    const float air = job->air[z * (job->views + 2 * job->margin) + y];
    *value =
        APPLIES(job->of.plan, CORRECTION_PHASE) ? lesser(*value / air, LARGEST_TRANSMISSION) : *value - air;
}

static inline void normalize_by_air(const struct batch *batch) {
    const int views = batch->views + 2 * batch->margin;
    find_air(batch, views, batch->rows, 1);
    remove_air(batch, batch->of.raw.columns + 2 * batch->margin, views, batch->rows);
}
