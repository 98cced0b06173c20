/* What each position in a stream holds, for detectors that do not say: darks:20,flats:50,scans:1, repeated.
 */
#pragma once

#include "proto/message.h"

#define MAX_STEPS 32

enum { STACK_SKIPPED = STACK_COUNT };

/* One scan, or one set of flats, darks or skipped frames. */
struct stretch {
    int stack;
    struct range positions;
};

struct sequence {
    int64_t projections; /* in a scan */
    int64_t period;
    int count;
    struct stretch steps[MAX_STEPS]; /* a step of projections may hold many scans */
};

/* Empty text means scans without end. */
bool sequence_parse(struct sequence *sequence, const char *text, int64_t projections, struct error *error);

struct stretch sequence_locate(const struct sequence *sequence, int64_t position);

/* The flats or darks for the scan at `position`: the last before it in its round of the sequence, or else the
 * first after it. Empty if there are none. */
struct range sequence_reference(const struct sequence *sequence, int64_t position, int stack);

/* The position at which numbers that start again would do so: after a round, or after the first scan. */
int64_t sequence_cycle(const struct sequence *sequence);
