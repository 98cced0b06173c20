/* Moves a line so that its axis is where the job's is: for a sloping axis, and for per-view shifts. */
#pragma once

#include "gpu/slab.h"

/* A polynomial through this many columns blurs far less than a straight line between two. */
#define SHIFT_TAPS 6

struct shift {
    int whole;
    bool between; /* whether there is a fraction, and so the weights */
    float weights[SHIFT_TAPS];
};

/* For a line whose axis lies this many columns too far. */
EVERYWHERE struct shift shift_by(float columns) {
    const float above = columns > -1e6F ? columns : -1e6F, within = above < 1e6F ? above : 1e6F;
    const float whole = floorf(within), part = within - whole;
    struct shift shift = {(int)whole, part != 0, {0}};
    /* Lagrange's weights: the product of the distances to the other taps, over that of the tap's own. */
    const float own[SHIFT_TAPS] = {-1.0F / 120, 1.0F / 24, -1.0F / 12, 1.0F / 12, -1.0F / 24, 1.0F / 120};
    const int taps_before = SHIFT_TAPS / 2 - 1;
    float before = 1, after = 1;
    for (int i = 0; i < SHIFT_TAPS; i++) {
        shift.weights[i] = own[i] * before;
        before *= part - (float)(i - taps_before);
    }
    for (int i = SHIFT_TAPS - 1; i >= 0; i--) {
        shift.weights[i] *= after;
        after *= part - (float)(i - taps_before);
    }
    return shift;
}

EVERYWHERE float value_or_padding(const float *line, int columns, bool zero_padding, int column) {
    const int nearest = column < 0 ? 0 : column < columns ? column : columns - 1;
    return zero_padding && nearest != column ? 0 : line[nearest];
}

EVERYWHERE float shifted_value(const float *line, int columns, bool zero_padding, const struct shift *shift,
                               int column) {
    const int at = column + shift->whole;
    if (!shift->between || at < -SHIFT_TAPS || at > columns + SHIFT_TAPS)
        return value_or_padding(line, columns, zero_padding, at);
    const int first = at - (SHIFT_TAPS / 2 - 1);
    float sum = 0;
    if (first >= 0 && first + SHIFT_TAPS <= columns)
        for (int i = 0; i < SHIFT_TAPS; i++)
            sum += shift->weights[i] * line[first + i];
    else
        for (int i = 0; i < SHIFT_TAPS; i++)
            sum += shift->weights[i] * value_or_padding(line, columns, zero_padding, first + i);
    return sum;
}

/* By how many binned columns a slice's axis lies beyond the centre. */
EVERYWHERE float slice_shift(const struct corrections *plan, int slice) {
    const int first = slice * plan->bin;
    const int end = first + plan->bin < plan->scan_rows ? first + plan->bin : plan->scan_rows;
    return plan->axis_shift +
           plan->center_slope * ((float)(first + end - 1) / 2 - plan->center_row) / (float)plan->bin;
}

/* Frames that were turned have had their own shifts. */
EVERYWHERE struct shift shift_for(const struct corrections *plan, int slice, struct view_shift own) {
    return shift_by(slice_shift(plan, slice) +
                    (APPLIES(*plan, CORRECTION_TURN) ? 0 : own.columns / (float)plan->bin));
}

/* The overlap of an offset axis is what the line had before it was shifted. */
EVERYWHERE struct row_layout row_for_slice(const struct row_layout *row, const struct corrections *plan,
                                           int slice) {
    struct row_layout own = *row;
    if (row->overlap_slope != 0) {
        const float side = row->overlap_slope > 0 ? 1 : -1;
        const float moved = slice_shift(plan, slice) + plan->turn.lean * ((float)slice - plan->turn.row);
        own.overlap_slope = side / fmaxf(1, side * (1 / row->overlap_slope + moved));
    }
    return own;
}

/* A bin of a row that is back-projected as it is. */
EVERYWHERE float unfiltered_bin(const struct row_layout *row, const float *line, int bin) {
    return value_or_padding(line, row->columns, true, bin + row->first_bin - row->pad_left);
}

/* A position of the row that the filter takes, but for its view's weight. */
EVERYWHERE float padded_value(const struct row_layout *row, const float *line, const struct shift *shift,
                              int position) {
    const int column = position - row->pad_left;
    return shifted_value(line, row->columns, row->zero_padding, shift, column) * column_weight(row, column);
}
