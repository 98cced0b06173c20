/* A projector applied to a volume of noise, with the arrays on the device. Heat-up, the kernel tests and the
 * benchmark all use it. */
#pragma once

#include "gpu/device.h"
#include "proto/plan/projector.h"

struct projector_trial {
    struct projector_shape shape;
    struct settings settings;
    int kernel;
    int64_t samples; /* pixels to check against float64 */
    int runs;        /* after a first one, to time */

    double forward_s, transposed_s; /* the least */
    double error;                   /* relative L2, of those pixels */
    double mismatch;                /* of <x, A'Ax> from |Ax|^2, relative */
};

/* The settings of a typical scan with this geometry, whose centre is off the middle. */
struct settings projector_trial_settings(int geometry, int64_t columns);
bool projector_trial_run(struct projector_trial *trial, struct error *error);
