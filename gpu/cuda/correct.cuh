/* The corrections of gpu/steps/, on the GPU. */
#pragma once

#include "gpu/cuda/common.cuh"

/* The work space that the corrections need for this many slices, wherever they lie in the scan. */
int64_t correct_least_bytes(const recipe &recipe, int64_t slices);

/* Queues the work that leaves the sinograms at the start of the work space, and fills the tallies' repaired
 * pixels. `on_gpu` holds the slab's raw pixels and calibration. */
bool correct_launch(const slab &slab, const gpu_slab &on_gpu, char *d_work, int64_t work_bytes,
                    cudaStream_t stream, struct error *error);
