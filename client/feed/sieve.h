/* Keeps bad flats and darks out of a feed's means. A sieve holds a set's frames until they have been looked
 * at, and makes the mean again if some were bad. Any thread may use it. */
#pragma once

#include "client/feed/mean.h"
#include "proto/look/look.h"

/* A few rows of a frame, as floats. NaN has no value. It is for free(). */
struct sample;
/* NULL if the frame cannot be decoded, or memory ran out. */
struct sample *sample_frame(const struct frame *frame, double no_data);

struct sieve;

/* NULL if memory ran out. */
struct sieve *sieve_new(const struct frame_shape *shape, float zinger_ratio);
void sieve_free(struct sieve *sieve);

bool sieve_add(struct sieve *sieve, const struct frame *frame, double no_data, struct error *error);
void sieve_read_mean(struct sieve *sieve, struct range rows, float *out);

/* Whether flats that are yet to be judged all show the sample, beside earlier ones. */
bool sieve_is_all_false(struct sieve *sieve, struct sieve *earlier, const struct sample *projection);

/* Judges the flats and darks together, each set only the first time. Either may be NULL, and so may the
 * projection, which shows what the sample looks like. Returns their warnings, as a new object. */
json_t *sieves_judge(struct sieve *flats, struct sieve *darks, const struct sample *projection,
                     const struct settings *settings);
