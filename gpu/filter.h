/* The reconstruction filters, as every device applies them: by multiplying a padded row's spectrum. */
#pragma once

#include <stdbool.h>

struct spectrum {
    int filter, length;
    double arc_step_rad;
    float *gains; /* `length` real factors in FFT order, which also undo the transforms' scale */
};

/* Makes `spectrum` that of this filter and length, a power of two, unless it already is. A step
 * other than zero gives the ramp's equiangular form. It starts zeroed; its owner frees gains. False if memory
 * ran out. */
bool spectrum_update(struct spectrum *spectrum, int filter, int length, double arc_step_rad);

/* An FFT in float64, which leaves its result in bit-reversed order. */
void transform_exactly(double _Complex *values, int length);
/* Where an FFT that does not reorder leaves frequency `index`. */
int reverse_bits(int index, int length);

/* What the ramp's tap n is multiplied by on an arc. */
double filter_arc_factor(int n, double arc_step_rad);
/* The filter's window on the ramp, at a frequency from 0 to 0.5 cycles per column. */
double filter_window(int filter, double frequency);
