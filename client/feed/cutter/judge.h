/* Weighs the evidence on a track's oldest frame. It changes nothing. */
#pragma once

#include "client/feed/cutter/cutter.h"

#define BEYOND_ALL INT64_MAX

struct opinion {
    enum { HOLD, PLACE, BEGIN_RUN } action; /* HOLD waits for further frames */
    struct run *run;                        /* for PLACE */
    enum fit fit;
    enum doubt doubt;
    int64_t awaited; /* it stands only once the other tracks have reached this position; else 0 */
    bool is_ambiguous, is_disorder, is_adrift, label_is_restless;
};

struct opinion judge(struct cutter *cutter, const struct track *track);

/* Whether a later scan could have a frame like its oldest. */
bool judge_is_ambiguous(struct cutter *cutter, const struct track *track, struct run *run);
