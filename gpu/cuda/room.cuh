/* How much of the GPU's memory a slab takes, and so what fits. */
#pragma once

#include "gpu/cuda/common.cuh"

constexpr int64_t ALIGNMENT = 512;       /* of a texture's base */
constexpr int64_t MOST_SINOGRAMS = 4096; /* of a band */
constexpr int64_t MOST_CALIBRATION_FLOATS = 6 * MAX_SLAB_SLICES * 8192;

/* The sizes of each input, of the work space and of each output. */
struct gpu_room {
    int64_t input_bytes, work_bytes, output_bytes;
};

/* Of one detector row's raw pixels. */
int64_t row_bytes(const recipe &recipe);
/* Of filtered views, as in struct gpu_slab. */
int pitch_bins(const recipe &recipe);
int64_t group_bytes(const recipe &recipe, filtered_format format);
/* What lasts as long as a slab: its arrays, or else the voxels that are to be converted. */
int64_t array_bytes(int64_t floats);
int64_t unconverted_bytes(const recipe &recipe, int64_t slices);

int64_t room_for_slices(const gpu_room &room, const recipe &recipe, int kernel);
/* How many of the slab's sinograms a band can have, beside slices that fit. */
int64_t room_for_band(const gpu_room &room, const slab &slab, int64_t slices, int64_t kept_bytes);
/* As the stage array_room. */
int64_t room_for_arrays(const gpu_room &room, const recipe &recipe, int kernel, int64_t slices,
                        array_room share);
/* How many sinograms, up to `wanted`, can be corrected at once in that much of the work space. */
int64_t room_for_corrections(const gpu_room &room, const recipe &recipe, int64_t wanted, int64_t bytes);
/* Where a slab's scratch begins, from the start of the work space: before it, if its arrays need that room.
 */
int64_t room_start(const gpu_room &room, const slab &slab, int64_t array_bytes);
/* Whether a slab goes as it would alone, if arrays begin `end` bytes into the work space. */
bool room_suffices(const gpu_room &room, const slab &slab, int64_t array_bytes, int64_t end);
