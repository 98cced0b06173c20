/* From raw pixels to binned lines without zingers, for a batch of views in all the rows. Values are
 * transmission if phase retrieval follows, else attenuation. */
#pragma once

#include "gpu/steps/step.h"

struct batch {
    struct sinograms of;
    int first_view, views;
    int margin;          /* views and columns on either side that zingers are compared with */
    int first_row, rows; /* of the detector */
    float zinger_factor,
        zinger_step; /* the threshold is a factor of transmission, or a step in attenuation */
    int pitch;
    float *measured; /* [row][margin + view][margin + column], unbinned */
    float *air;      /* [row][margin + view], if lines are normalized */
};

/* Continues an array as c b | a b c | b a, by one: an end is then not its own neighbour. */
EVERYWHERE int neighbour_index(int index, int count) {
    return clamp_index(index < 0 ? 1 : index < count ? index : count - 2, count);
}

EVERYWHERE float *measured_line(const struct batch *batch, int row, int view) {
    const int64_t line = (int64_t)row * (batch->views + 2 * batch->margin) + batch->margin + view;
    return batch->measured + line * batch->pitch + batch->margin;
}

STEP(measure, struct batch) {
    const struct sinograms *of = &job->of;
    const int column = x - job->margin, view = y - job->margin, row = job->first_row + z;
    const int frame = of->views[neighbour_index(job->first_view + view, of->view_count)].frame;
    const struct raw_line line = raw_line_at(&of->raw, row, frame);
    const int inside = neighbour_index(column, line.columns);
    unsigned repaired = 0;
    measured_line(job, z, view)[column] = APPLIES(of->plan, CORRECTION_PHASE)
                                              ? line_transmission(&line, inside, &repaired)
                                              : line_attenuation(&line, inside, &repaired);
    if (repaired == 0 || inside != column)
        return;
    const int slice = row / of->plan.bin - (int)of->counted.first;
    if (view >= 0 && view < job->views && slice >= 0 && slice < (int)(of->counted.end - of->counted.first))
        add_to_count(&of->repaired[slice * of->repaired_stride], 1);
}

EVERYWHERE float median_of_three(float a, float b, float c) {
    return greater(lesser(a, b), lesser(greater(a, b), c));
}

EVERYWHERE float least_around(const float *at) {
    return lesser(lesser(at[-1], at[0]), at[1]);
}

EVERYWHERE float greatest_around(const float *at) {
    return greater(greater(at[-1], at[0]), at[1]);
}

EVERYWHERE float median_around(const float *at) {
    return median_of_three(at[-1], at[0], at[1]);
}

/* A zinger is in one view and a dead pixel in one column, so either fills at most three of the nine places
 * around it in the sinogram. */
EVERYWHERE float without_zinger(const struct batch *batch, const float *at) {
    const float *above = at - batch->pitch, *below = at + batch->pitch;
    const float low = greater(greater(least_around(above), least_around(at)), least_around(below));
    const float high = lesser(lesser(greatest_around(above), greatest_around(at)), greatest_around(below));
    const float middle = median_of_three(median_around(above), median_around(at), median_around(below));
    const float median = median_of_three(low, middle, high);
    return greater(*at, median) > lesser(*at, median) * batch->zinger_factor + batch->zinger_step ? median
                                                                                                  : *at;
}

/* The LANES columns of item x. `row` is binned, and counted from the batch's first. The scan's last bin may
 * have fewer rows. */
EVERYWHERE void bin_pixels(const struct batch *batch, int row, int view, int x, float *values) {
    const int bin = batch->of.plan.bin;
    const int rows = batch->rows - row * bin < bin ? batch->rows - row * bin : bin;
    if (bin == 1) {
        const float *line = measured_line(batch, row, view) + x * LANES;
        if (batch->margin > 0)
            EACH_LANE values[lane] = without_zinger(batch, line + lane);
        else
            EACH_LANE values[lane] = line[lane];
        return;
    }
    EACH_LANE values[lane] = 0;
    for (int i = 0; i < rows; i++)
        for (int k = 0; k < bin; k++) {
            const float *line = measured_line(batch, row * bin + i, view) + x * LANES * bin + k;
            if (batch->margin > 0)
                EACH_LANE values[lane] += without_zinger(batch, line + lane * bin);
            else
                EACH_LANE values[lane] += line[lane * bin];
        }
    EACH_LANE values[lane] /= (float)(rows * bin);
}

EVERYWHERE float undo_hardening(const struct corrections *plan, float attenuation) {
    if (plan->hardening_terms == 0)
        return attenuation;
    float sum = 0;
    UNROLL
    for (int i = MAX_HARDENING_TERMS - 1; i >= 0; i--)
        sum = (sum + plan->hardening[i]) * attenuation;
    return greater(-LARGEST_ATTENUATION, lesser(sum, LARGEST_ATTENUATION));
}

STEP(store_binned, struct batch) {
    float values[LANES], *line = sinogram_line(&job->of, z, job->first_view + y) + x * LANES;
    bin_pixels(job, z, y, x, values);
    for (int lane = 0; lane < LANES; lane++)
        line[lane] = undo_hardening(&job->of.plan, values[lane]);
}

static inline struct batch batch_lay_out(const struct sinograms *of, int views, struct arena *arena) {
    const struct range slices = {of->first_slice, of->first_slice + of->slices};
    const struct range rows = corrections_rows(&of->plan, slices);
    struct batch batch;
    batch.of = *of;
    batch.first_view = 0;
    batch.views = views;
    batch.margin = of->plan.zinger_ratio > 0;
    batch.first_row = (int)rows.first;
    batch.rows = (int)range_count(rows);
    batch.zinger_factor = APPLIES(of->plan, CORRECTION_PHASE) ? of->plan.zinger_ratio : 1;
    batch.zinger_step =
        APPLIES(of->plan, CORRECTION_PHASE) || !batch.margin ? 0 : logf(of->plan.zinger_ratio);
    batch.pitch = (int)round_up(max64(of->raw.columns, of->plan.pitch * of->plan.bin) + 2, LINE_ALIGNMENT);
    batch.measured = arena_floats(arena, range_count(rows) * (views + 2 * batch.margin) * batch.pitch);
    batch.air = arena_floats(
        arena, APPLIES(of->plan, CORRECTION_AIR) ? range_count(rows) * (views + 2 * batch.margin) : 0);
    return batch;
}
