/* What the tests of a device's kernels share. Each fails the test at hand if it cannot do its job. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/worker/offer.h"
#include "gpu/worker/reference.h"
#include "gpu/worker/trial.h"

#undef fail
#include <cmocka.h>

/* `changes` is JSON. */
void change_settings(struct settings *settings, const char *changes);
void open_trial(struct trial *trial, struct trial_shape shape, struct settings settings);
/* With poisoned outputs. */
void run(struct trial *trial, int kernel, int64_t slices);
/* The next kernel after `previous` that takes the trial's settings, or -1. */
int next_kernel(const struct trial *trial, int previous);
/* For test_free. */
float *copy_of_slices(const struct trial *trial);
double relative_distance(const float *found, const float *wanted, int64_t count);

/* Checks each kernel that takes the settings, and closes the trial. The reference is slow, so it measures
 * only a float32 kernel, on the first, middle and last slices. Any other kernel's error is at most that plus
 * its distance from that kernel, which is taken over every voxel of every slice. */
void check_kernels(struct trial *trial, int64_t samples);

/* Returns the program's exit status, which is 77 where there is no such device. `pattern` may be NULL. */
int run_on_device(const struct CMUnitTest *tests, size_t count, const char *pattern);
