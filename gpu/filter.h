/* The reconstruction filters, as every device applies them: by multiplying a padded row's spectrum. */
#ifndef GPU_FILTER_H
#define GPU_FILTER_H

#include <stdbool.h>

struct spectrum {
    int filter, length;
    float *gains; /* `length` real factors in FFT order, which also undo the transforms' scale */
};

/* Makes `spectrum` that of this filter and length, a power of two, unless it already is.
 * It starts zeroed; its owner frees gains. False if memory ran out. */
bool spectrum_update(struct spectrum *spectrum, int filter, int length);

/* Where an FFT that does not reorder leaves frequency `index`. */
int reverse_bits(int index, int length);

/* The filter's window on the ramp, at a frequency from 0 to 0.5 cycles per column. */
double filter_window(int filter, double frequency);

#endif
