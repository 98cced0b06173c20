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

int64_t unconverted_bytes(const recipe &recipe, int64_t slices) {
    return recipe_converts(&recipe) ? array_bytes(slices * recipe_slice_voxels(&recipe)) : 0;
}

namespace {

constexpr int64_t MOST_ROWS = 65535; /* the depth of a grid of blocks */
/* Of the work space, by enum array_room. */
constexpr double SHARED_SHARE = 0.4, OWN_SHARE = 0.85;

bool input_fits(const gpu_room &room, const recipe &recipe, int64_t sinograms) {
    const corrections *plan = &recipe.corrections;
    const int64_t rows = range_count(corrections_rows(plan, corrections_widest_run(plan, sinograms)));
    return rows * row_bytes(recipe) <= room.input_bytes && rows <= MOST_ROWS &&
           rows * slab_row_calibration(&recipe) <= MOST_CALIBRATION_FLOATS;
}

/* The filtered views, and the kernel's scratch, which takes over the corrections' room. */
int64_t band_bytes(const recipe &recipe, int index, int64_t sinograms, bool corrects) {
    const cuda_kernel &kernel = *cuda_kernels[index];
    const int64_t filtered = divide_up(sinograms, kernel.format.lanes) * group_bytes(recipe, kernel.format);
    const int64_t own =
        kernel.scratch_bytes ? kernel.scratch_bytes(recipe, sinograms, pitch_bins(recipe)) : 0;
    return filtered + max64(own, corrects ? correct_least_bytes(recipe, sinograms) : 0);
}

bool band_fits(const gpu_room &room, const recipe &recipe, int kernel, int64_t sinograms, int64_t kept_bytes,
               bool corrects) {
    return input_fits(room, recipe, sinograms) &&
           kept_bytes + band_bytes(recipe, kernel, sinograms, corrects) <= room.work_bytes;
}

/* Beside a slab's arrays. */
int64_t scratch_bytes(const recipe &recipe, int kernel, int64_t slices) {
    const int64_t lines = recipe.method == METHOD_CALL ? 0 : correct_least_bytes(recipe, 1);
    return array_bytes(1) +
           max64(max64(lines, arrays_scratch_bytes(recipe, slices)),
                 recipe_uses_kernel(&recipe) ? band_bytes(recipe, kernel, slices, false) : 0);
}

int64_t bytes_below(const gpu_room &room) {
    return room.input_bytes + 2 * room.output_bytes;
}

} // namespace

int64_t room_for_slices(const gpu_room &room, const recipe &recipe, int kernel) {
    int64_t slices = min64(MAX_SLAB_SLICES, room.output_bytes / recipe_slice_bytes(&recipe));
    /* Even a job without corrections may be given shifts. */
    while (slices > 0 && !band_fits(room, recipe, kernel, needs_least_band(&recipe, slices),
                                    unconverted_bytes(recipe, slices), true))
        slices--;
    return slices;
}

int64_t room_for_band(const gpu_room &room, const slab &slab, int64_t slices, int64_t kept_bytes) {
    const recipe &recipe = slab.recipe;
    int64_t sinograms = min64(range_count(recipe_sinograms_for(&recipe, slab.slices)), MOST_SINOGRAMS);
    while (sinograms > needs_least_band(&recipe, slices) &&
           !band_fits(room, recipe, slab.kernel, sinograms, kept_bytes, slab.corrects))
        sinograms--;
    return sinograms;
}

int64_t room_for_arrays(const gpu_room &room, const recipe &recipe, int kernel, int64_t slices,
                        array_room share) {
    if (recipe.method != METHOD_CALL &&
        (!input_fits(room, recipe, 1) || recipe_slice_bytes(&recipe) > room.input_bytes))
        return 0;
    const int64_t free_bytes =
        room.work_bytes + (share == ROOM_ALL ? bytes_below(room) : 0) - scratch_bytes(recipe, kernel, slices);
    const bool pauses = recipe.settings.iterations > 0 && share != ROOM_ALL;
    return max64(0, pauses
                        ? min64(free_bytes, (share == ROOM_OWN ? OWN_SHARE : SHARED_SHARE) * room.work_bytes)
                        : free_bytes);
}

int64_t room_for_corrections(const gpu_room &room, const recipe &recipe, int64_t wanted, int64_t bytes) {
    int64_t sinograms = min64(wanted, MAX_SLAB_SLICES);
    while (sinograms > 1 &&
           (!input_fits(room, recipe, sinograms) || correct_least_bytes(recipe, sinograms) > bytes))
        sinograms--;
    return sinograms;
}

int64_t room_start(const gpu_room &room, const slab &slab, int64_t array_bytes) {
    const int64_t slices = range_count(slab.slices);
    if (!method_rules[slab.recipe.method].projects)
        return unconverted_bytes(slab.recipe, slices);
    return array_bytes + scratch_bytes(slab.recipe, slab.kernel, slices) > room.work_bytes
               ? -bytes_below(room)
               : 0;
}

bool room_suffices(const gpu_room &room, const slab &slab, int64_t array_bytes, int64_t end) {
    const recipe &recipe = slab.recipe;
    const int64_t slices = range_count(slab.slices), start = room_start(room, slab, array_bytes);
    if (array_bytes + end == room.work_bytes)
        return true;
    if (method_rules[recipe.method].projects)
        return start + scratch_bytes(recipe, slab.kernel, slices) <= end;
    return start + band_bytes(recipe, slab.kernel, room_for_band(room, slab, slices, start), slab.corrects) <=
           end;
}
