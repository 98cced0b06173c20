/* One row, sent once and reconstructed with many centres. */
#pragma once

#include "client/formats/sink.h"
#include "client/recon/upload.h"

#define MAX_SWEEP 10000

/* The centres are first, first + step, and so on. */
struct sweep {
    double first, step;
    int64_t count;
};

/* Takes the middle one of the input's rows, and publishes the output. Its report lists the centres. */
bool sweep_run(struct upload *upload, const struct sweep *sweep, struct sink *sink, struct error *error);
