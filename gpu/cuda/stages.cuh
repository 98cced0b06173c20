/* What the GPU's stages share. The work space holds a slab's unconverted voxels, then its filtered views, and
 * then what one stage needs while it lasts. Arrays lie at its top, beside those of paused slabs.
 * Arrays that are too large for it reach down over the outputs and the second input. */
#pragma once

#include "gpu/cuda/kernels/table.cuh"
#include "gpu/cuda/room.cuh"

constexpr int DEPTH = 3;

/* Everything small that a slab needs. Only the used part of each member is uploaded. */
struct parameters {
    slice_tally tallies[MOST_SINOGRAMS + 1];
    view views[MAX_JOB_FRAMES];
    alignas(16) char kernel_table[KERNEL_TABLE_BYTES];
    float filter_gains[8 * MAX_COLUMNS];
    view_shift view_shifts[MAX_JOB_FRAMES];
    float calibration[MOST_CALIBRATION_FLOATS];
};

enum { UPLOADED, STARTED, FILTERED, PROJECTED, COMPUTED, DOWNLOADED, EVENT_COUNT };

struct task {
    parameters *pinned, *d_parameters;
    cudaEvent_t events[EVENT_COUNT];
    texture_list textures;
    piece filtered; /* the band whose tallies and times are still to be collected, if any */
};

extern struct gpu_state {
    cudaStream_t upload, compute, download;
    /* One allocation, cut into two inputs, two outputs and the work space. */
    char *d_inputs[2], *d_work, *d_outputs[2];
    gpu_room room;
    task tasks[DEPTH];
    int64_t submitted, finished;
    struct spectrum spectrum;

    /* Of the slab at hand. */
    struct task *task;
    char *d_input, *d_output, *d_filtered;
    range arrays;     /* bytes from the start of the work space */
    int64_t work_end; /* where the lowest arrays begin, its own or others' */
    gpu_slab band;
} gpu;

inline int64_t work_bytes_from(const char *d_start) {
    return gpu.d_work + gpu.work_end - d_start;
}

/* Describes a slab, or a copy whose slices are a band, in gpu.band. The compute stream then waits for it. */
bool upload_band(const slab &slab, struct error *error);
/* Its two halves, for a band without pixels. */
bool upload_parameters(const slab &slab, struct error *error);
bool await_uploads(struct error *error);
/* Masks and converts a slab's results. `d_out` may be `d_values`. */
bool convert_launch(const slab &slab, const float *d_values, int type, void *d_out, struct error *error);

/* These set gpu.arrays and gpu.work_end: for a new slab, whose arrays may have no bytes, or for a paused one.
 */
bool place_arrays(const slab &slab, int64_t bytes, struct error *error);
bool fetch_arrays(slab &slab, struct error *error);

bool cuda_pause(slab *slab, struct error *error);
void cuda_forget(slab *slab);
bool cuda_correct(slab *slab, float *d_sinograms, struct error *error);
bool cuda_load(slab *slab, const piece *piece, const float *d_sinograms, struct error *error);
bool cuda_project(const rays *rays, const float *d_volumes, float *d_projections, struct error *error);
bool cuda_transpose(const rays *rays, const float *d_projections, float *d_volumes, struct error *error);
bool deliver_arrays(const slab &slab, range slices, const float *d_results, struct error *error);
bool cuda_convolve(const convolving *job, struct error *error);
bool cuda_cut_out(const cutout *job, struct error *error);
bool cuda_vary(const variation *job, struct error *error);
bool cuda_mix(const struct mix *mix, struct error *error);
bool cuda_dot(const float *d_a, const float *d_b, int64_t count, int parts, double *sums,
              struct error *error);
bool cuda_is_finite(const float *d_values, runs runs, bool *is_finite, struct error *error);
bool cuda_copy(void *to, int64_t to_step, const void *from, runs runs, struct error *error);
/* Waits for what a stage on arrays has queued, or tried to. */
bool finish_stage(bool queued, struct error *error);
/* Leaves each slice's largest value in the task's tallies. */
bool measure_launch(const float *d_values, int slices, int64_t slice_step, runs runs, struct error *error);
/* What those stages need of the work space for a while. */
int64_t passes_scratch_bytes(const recipe &recipe);
int64_t arrays_scratch_bytes(const recipe &recipe, int64_t slices);

bool cuda_import(int fd, int64_t bytes, char **base, struct error *error);
void cuda_release(char *base, int64_t bytes);
