/* A running median across columns, of arrays that are laid out [z][column][pitch].
 *
 * Each item keeps its window sorted as it moves along a run of columns. An update has no branches, and
 * touches every place, so the window lives in a GPU's registers and the host's vectors take many at once. */
#pragma once

#include "gpu/steps/step.h"

#define MEDIAN_RUN 256

struct median {
    const float *in;
    float *out;
    int columns, pitch, size;
};

/* A window of fewer than `places` values is filled up with as many infinities below as above. */
EVERYWHERE void run_median(const struct median *job, int x, int y, int z, float (*window)[LANES],
                           int places) {
    const int reach = job->size / 2, first = y * MEDIAN_RUN;
    const int end = first + MEDIAN_RUN < job->columns ? first + MEDIAN_RUN : job->columns;
    const int64_t start = (int64_t)z * job->columns * job->pitch + x * LANES;
    const float *in = job->in + start;
    UNROLL
    for (int i = 0; i <= places; i++)
        for (int lane = 0; lane < LANES; lane++)
            window[i][lane] = i < places / 2 - reach ? -INFINITY : INFINITY;

    for (int column = first - 2 * reach; column < end; column++) {
        const float *entering = in + (int64_t)reflect_index(column + reach, job->columns) * job->pitch;
        const float *leaving = in + (int64_t)reflect_index(column - reach - 1, job->columns) * job->pitch;
        float added[LANES], removed[LANES], below[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            added[lane] = entering[lane];
            removed[lane] = column > first ? leaving[lane] : INFINITY;
            below[lane] = -INFINITY;
        }
        UNROLL
        for (int i = 0; i < places; i++)
            EACH_LANE {
                const float here = window[i][lane], above = window[i + 1][lane];
                const float kept = here < removed[lane] ? here : above;
                window[i][lane] = lesser(kept, greater(below[lane], added[lane]));
                below[lane] = kept;
            }
        for (int lane = 0; column >= first && lane < LANES; lane++)
            job->out[start + (int64_t)column * job->pitch + lane] = window[places / 2][lane];
    }
}

STEP(narrow_median, struct median) {
    float window[22][LANES];
    run_median(job, x, y, z, window, 21);
}

STEP(middling_median, struct median) {
    float window[52][LANES];
    run_median(job, x, y, z, window, 51);
}

STEP(wide_median, struct median) {
    float window[122][LANES];
    run_median(job, x, y, z, window, 121);
}

STEP(widest_median, struct median) {
    float window[MAX_STRIPE_WINDOW + 1][LANES];
    run_median(job, x, y, z, window, MAX_STRIPE_WINDOW);
}

/* Of the first `count` floats of each column, and perhaps of the padding after them. */
static inline void median_across_columns(const struct median *job, int count, int depth) {
    (job->size <= 21   ? narrow_median
     : job->size <= 51 ? middling_median
     : job->size <= 121
         ? wide_median
         : widest_median)(job, (int)divide_up(count, LANES), (int)divide_up(job->columns, MEDIAN_RUN), depth);
}
