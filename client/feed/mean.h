/* The running mean of a set of flats or darks, by the rule of flats.h. Any thread may use it: they work on
 * different bands of it. */
#pragma once

#include "client/feed/frame.h"

struct mean;

/* NULL if memory ran out. */
struct mean *mean_new(const struct frame_shape *shape, float zinger_ratio);
void mean_free(struct mean *mean);

bool mean_add(struct mean *mean, const struct frame *frame, double no_data, struct error *error);
void mean_read(struct mean *mean, struct range rows, float *out);
