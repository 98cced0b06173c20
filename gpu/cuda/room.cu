#include "gpu/cuda/room.cuh"

#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/stages.cuh"
extern "C" {
#include "proto/plan/needs.h"
}

int pitch_bins(const recipe &recipe) {
    return (int)round_up(recipe.row.bins, 32);
}

int64_t group_bytes(const recipe &recipe, filtered_format format) {
    const int64_t texels =
        format.spoke_parts ? 2 * format.spoke_parts * (recipe.row.padded / 2 + 1) : pitch_bins(recipe);
    return round_up(recipe_slab_frames(&recipe) * texels * format.lanes * (format.half ? 2 : 4), ALIGNMENT);
}

int64_t row_bytes(const recipe &recipe) {
    return recipe_slab_frames(&recipe) * recipe.scan.columns * pixel_bytes(recipe.scan.pixel_type);
}

int64_t array_bytes(int64_t floats) {
    return round_up(4 * floats, ALIGNMENT);
}

int64_t unconverted_bytes(const recipe &recipe, int64_t slices, bool has_arrays) {
    return !has_arrays && recipe_converts(&recipe) ? array_bytes(slices * recipe_slice_voxels(&recipe)) : 0;
}

namespace {

constexpr int64_t MOST_ROWS = 65535; /* the depth of a grid of blocks */
/* Of the work space, for a slab that may pause: two leave room for a third job. */
constexpr double PAUSING_SHARE = 0.4;

bool input_fits(const gpu_room &room, const recipe &recipe, int64_t sinograms) {
    const corrections *plan = &recipe.corrections;
    const int64_t rows = range_count(corrections_rows(plan, corrections_widest_run(plan, sinograms)));
    return rows * row_bytes(recipe) <= room.input_bytes && rows <= MOST_ROWS &&
           rows * slab_row_calibration(&recipe) <= MOST_CALIBRATION_FLOATS;
}

/* The kernel takes over the corrections' room. */
bool band_fits(const gpu_room &room, const recipe &recipe, int index, int64_t sinograms, int64_t kept_bytes,
               bool has_arrays, bool corrects) {
    const cuda_kernel &kernel = *cuda_kernels[index];
    const int64_t filtered = divide_up(sinograms, kernel.format.lanes) * group_bytes(recipe, kernel.format);
    const int64_t lines = corrects || has_arrays ? correct_least_bytes(recipe, sinograms) : 0;
    const int64_t own =
        kernel.scratch_bytes ? kernel.scratch_bytes(recipe, sinograms, pitch_bins(recipe)) : 0;
    const int64_t bytes = has_arrays ? max64(filtered + own, max64(lines, arrays_scratch_bytes(recipe)))
                                     : filtered + max64(lines, own);
    return input_fits(room, recipe, sinograms) && kept_bytes + bytes <= room.work_bytes;
}

} // namespace

int64_t room_for_slices(const gpu_room &room, const recipe &recipe, int kernel, int64_t floats) {
    int64_t slices = min64(MAX_SLAB_SLICES, room.output_bytes / recipe_slice_bytes(&recipe));
    if (recipe.settings.iterations > 0 && floats > 0)
        slices = min64(slices, max64(1, (int64_t)(PAUSING_SHARE * room.work_bytes) / (4 * floats)));
    /* Even a job without corrections may be given shifts. */
    while (slices > 0 &&
           !band_fits(room, recipe, kernel, needs_least_band(&recipe, slices),
                      array_bytes(slices * floats) + unconverted_bytes(recipe, slices, floats > 0),
                      floats > 0, true))
        slices--;
    return slices;
}

int64_t room_for_band(const gpu_room &room, const slab &slab, int64_t slices, int64_t kept_bytes) {
    const recipe &recipe = slab.recipe;
    int64_t sinograms = min64(range_count(recipe_sinograms_for(&recipe, slab.slices)), MOST_SINOGRAMS);
    while (sinograms > needs_least_band(&recipe, slices) &&
           !band_fits(room, recipe, slab.kernel, sinograms, kept_bytes, false, slab.corrects))
        sinograms--;
    return sinograms;
}

bool room_suffices(const gpu_room &room, const slab &slab, int64_t array_bytes, int64_t bytes) {
    if (array_bytes + bytes == room.work_bytes)
        return true;
    const recipe &recipe = slab.recipe;
    const int64_t slices = range_count(slab.slices),
                  kept = unconverted_bytes(recipe, slices, array_bytes > 0);
    const int64_t band = room_for_band(room, slab, slices, kept + array_bytes);
    return band_fits({room.input_bytes, bytes, room.output_bytes}, recipe, slab.kernel, band, kept,
                     array_bytes > 0, slab.corrects);
}
