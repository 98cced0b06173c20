/* From raw pixels to binned lines without zingers, for a batch of views in all the rows. Values are
 * transmission if phase retrieval follows, else attenuation. */
#ifndef GPU_STEPS_CLEAN_H
#define GPU_STEPS_CLEAN_H

#include "gpu/steps/step.h"

struct batch {
    struct sinograms of;
    int first_view, views;
    int margin;          /* views on either side that zingers are compared with */
    int first_row, rows; /* of the detector */
    float zinger_step;   /* zinger_ratio as a difference in attenuation */
    float *measured;     /* [row][margin + view][column], unbinned */
};

/* Continues an array as c b | a b c | b a, by one: an end is then not its own neighbour. */
EVERYWHERE int neighbour_index(int index, int count) {
    return clamp_index(index < 0 ? 1 : index < count ? index : count - 2, count);
}

EVERYWHERE float *measured_line(const struct batch *batch, int row, int view) {
    const int64_t line = (int64_t)row * (batch->views + 2 * batch->margin) + batch->margin + view;
    return batch->measured + line * batch->of.raw.columns;
}

STEP(measure, struct batch) {
    const struct sinograms *of = &job->of;
    const int view = y - job->margin, row = job->first_row + z;
    const int frame = of->views[neighbour_index(job->first_view + view, of->view_count)].frame;
    const struct raw_line line = raw_line_at(&of->raw, row, frame);
    unsigned repaired = 0;
    measured_line(job, z, view)[x] =
        of->plan.phase ? line_transmission(&line, x, &repaired) : line_attenuation(&line, x, &repaired);
    if (repaired == 0)
        return;
    const int slice = row / of->plan.bin - of->first_slice;
    if (view >= 0 && view < job->views && slice >= 0 && slice < of->slices)
        add_to_count(&of->repaired[slice * of->repaired_stride], 1);
}

EVERYWHERE float median_of_three(float a, float b, float c) {
    return greater(lesser(a, b), lesser(greater(a, b), c));
}

/* A zinger is in one view and a dead pixel in one column, so either fills at most three of the nine places
 * around it in the sinogram. */
EVERYWHERE float without_zinger(const struct batch *batch, const float *line, int column) {
    const int columns = batch->of.raw.columns;
    const int left = neighbour_index(column - 1, columns), right = neighbour_index(column + 1, columns);
    float low = -INFINITY, high = INFINITY, middles[3];
    for (int i = 0; i < 3; i++) {
        const float *in = line + (i - 1) * columns;
        const float a = in[left], b = in[column], c = in[right];
        low = greater(low, lesser(lesser(a, b), c));
        high = lesser(high, greater(greater(a, b), c));
        middles[i] = median_of_three(a, b, c);
    }
    const float median = median_of_three(low, median_of_three(middles[0], middles[1], middles[2]), high);
    const float value = line[column], larger = greater(value, median), smaller = lesser(value, median);
    const bool stands_out = batch->of.plan.phase ? larger > smaller * batch->of.plan.zinger_ratio
                                                 : larger - smaller > batch->zinger_step;
    return stands_out ? median : value;
}

EVERYWHERE float clean_pixel(const struct batch *batch, int row, int view, int column) {
    const float *line = measured_line(batch, row, view);
    return batch->margin > 0 ? without_zinger(batch, line, column) : line[column];
}

/* `row` is binned, and counted from the batch's first. The scan's last bin may have fewer rows. */
EVERYWHERE float binned_pixel(const struct batch *batch, int row, int view, int column) {
    const int bin = batch->of.plan.bin;
    if (bin == 1)
        return clean_pixel(batch, row, view, column);
    const int rows = batch->rows - row * bin < bin ? batch->rows - row * bin : bin;
    float sum = 0;
    for (int i = 0; i < rows; i++)
        for (int k = 0; k < bin; k++)
            sum += clean_pixel(batch, row * bin + i, view, column * bin + k);
    return sum / (float)(rows * bin);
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
    sinogram_line(&job->of, z, job->first_view + y)[x] =
        undo_hardening(&job->of.plan, binned_pixel(job, z, y, x));
}

static inline struct batch batch_lay_out(const struct sinograms *of, int views, struct arena *arena) {
    const struct range slices = {of->first_slice, of->first_slice + of->slices};
    const struct range rows = corrections_rows(&of->plan, slices);
    const int margin = of->plan.zinger_ratio > 0;
    const struct batch batch = {
        *of,
        0,
        views,
        margin,
        (int)rows.first,
        (int)range_count(rows),
        margin ? logf(of->plan.zinger_ratio) : 0,
        arena_floats(arena, range_count(rows) * (views + 2 * margin) * of->raw.columns)};
    return batch;
}

#endif
