/* A made-up scan of zero-mean noise, run through the device as a real slab is. Heat-up, the kernel tests
 * and the benchmark all use it. */
#pragma once

#include "gpu/device.h"

struct trial_shape {
    int64_t columns, frames, slices;
    int pixel_type; /* uint16 is counts under a constant flat; float32 is attenuation */
    bool aliased;   /* for timing: all slices share one input and one output, to save memory */
};

struct trial {
    struct slab slab;
    char *memory; /* pinned: pixels first, then the outputs */
    int64_t output_offset, bytes;
    uint64_t *stored;
    double *angles_rad; /* even over a typical arc; the caller may change them, and the pixels */
};

/* Those of a typical scan, with an off-middle centre and no mask. */
struct settings trial_settings(const struct trial_shape *shape, int geometry);

/* Call trial_close even after a failure. */
bool trial_open(struct trial *trial, const struct trial_shape *shape, const struct settings *settings,
                struct error *error);
/* With the caller's angles, if it has any. Its other arrays must outlive the trial. */
bool trial_open_moving(struct trial *trial, const struct trial_shape *shape, const struct settings *settings,
                       struct motion motion, struct error *error);
/* Of a volume whose slices are `frames` high. */
bool trial_open_projection(struct trial *trial, const struct trial_shape *shape,
                           const struct settings *settings, int64_t angles, struct error *error);
void trial_close(struct trial *trial);

/* Fills the outputs with NaN, so that a voxel left unwritten shows. */
void trial_poison(struct trial *trial);
/* Makes the results of a prepared slab, and waits for them. */
bool trial_run_slab(struct slab *slab, struct error *error);
/* Makes the first `slices` slices with one kernel, and waits for them. */
bool trial_run(struct trial *trial, int kernel, int64_t slices, struct error *error);
bool trial_run_range(struct trial *trial, int kernel, struct range slices, struct error *error);
