/* From raw pixels to filtered views, on the host's cores. */
#pragma once

#include "gpu/host/scratch.h"
#include "gpu/slab.h"

/* Corrects, weighs, pads and filters every view of one slice. View v's bins go to out + v * pitch.
 * Counts the slice's repaired pixels in the slab. Ask for a slab's slices in rising order: phase retrieval
 * does several at once. A method that works by spectra gets the whole padded rows instead, unfiltered. */
bool host_filter(struct slab *slab, int64_t slice, float *out, int64_t pitch, struct error *error);
void host_filter_free(void);
