/* A call on a projector, or some of its slices. */
#pragma once

#include "gpu/methods/method.h"

/* The slab has the projector's recipe and motion, and the slices to make. `in` and `out` are the first volume
 * or projections of the call. It has finished when this returns. */
bool call_carry_out(struct slab *slab, const struct call_order *call, const float *in, float *out,
                    struct error *error);
