/* The running mean of a set of flats or darks, by the rule of flats.h. Any thread may use it: they work on
 * different bands of it. */
#pragma once

#include "client/feed/frame.h"

struct mean;

/* NULL if memory ran out. */
struct mean *mean_new(const struct frame_shape *shape, float zinger_ratio);
void mean_free(struct mean *mean);

void mean_add(struct mean *mean, const uint8_t *pixels, int type, double no_data);
/* Not while another thread uses it. */
void mean_clear(struct mean *mean);
void mean_read(struct mean *mean, struct range rows, float *out);
