#include "gpu/cuda/room.cuh"

#include "gpu/cuda/algebra.cuh"
#include "gpu/cuda/correct.cuh"
#include "gpu/cuda/kernels/cone.cuh"

int pitch_bins(const recipe &recipe) {
    return (int)round_up(recipe.row.bins, 32);
}

int64_t group_bytes(const recipe &recipe, filtered_format format) {
    const int64_t texel_bytes = format.lanes * (format.half ? 2 : 4);
    return round_up(range_count(recipe.settings.frames) * pitch_bins(recipe) * texel_bytes, ALIGNMENT);
}

int64_t row_bytes(const recipe &recipe) {
    return range_count(recipe.settings.frames) * recipe.scan.columns * pixel_bytes(recipe.scan.pixel_type);
}

int64_t unconverted_bytes(const recipe &recipe, int64_t slices) {
    return recipe_converts(&recipe) ? round_up(slices * recipe.grid.width * recipe.grid.height * 4, ALIGNMENT)
                                    : 0;
}

namespace {

constexpr int64_t MOST_ROWS = 65535; /* the depth of a grid of blocks */

bool input_fits(const gpu_room &room, const recipe &recipe, int64_t sinograms) {
    const corrections *plan = &recipe.corrections;
    const int64_t rows = range_count(corrections_rows(plan, corrections_widest_run(plan, sinograms)));
    return rows * row_bytes(recipe) <= room.input_bytes && rows <= MOST_ROWS &&
           rows * slab_row_calibration(&recipe) <= MOST_CALIBRATION_FLOATS;
}

/* A cone's voxels outlast its bands, so they come first. The layers take over from the corrections. */
bool band_fits(const gpu_room &room, const recipe &recipe, int64_t slices, int64_t sinograms) {
    const int64_t spare =
        room.work_bytes - unconverted_bytes(recipe, slices) - sinograms * group_bytes(recipe, CONE_FORMAT);
    return input_fits(room, recipe, sinograms) && correct_least_bytes(recipe, sinograms) <= spare &&
           cone_layers_bytes(recipe, sinograms, pitch_bins(recipe)) <= spare;
}

bool slab_fits(const gpu_room &room, const recipe &recipe, int kernel, int64_t slices) {
    if (recipe.settings.beam == BEAM_CONE)
        return band_fits(room, recipe, slices, 2);
    const filtered_format format = cuda_kernels[kernel]->format;
    const int64_t filtered_bytes = divide_up(slices, format.lanes) * group_bytes(recipe, format);
    /* Even a job without corrections may be given shifts. */
    const int64_t bytes =
        recipe_is_filtered(&recipe)
            ? filtered_bytes + max64(unconverted_bytes(recipe, slices), correct_least_bytes(recipe, slices))
            : algebra_bytes(recipe, slices, filtered_bytes);
    return input_fits(room, recipe, slices) && bytes <= room.work_bytes;
}

} // namespace

int64_t room_for_slices(const gpu_room &room, const recipe &recipe, int kernel) {
    int64_t slices = min64(MAX_SLAB_SLICES, room.output_bytes / recipe_slice_bytes(&recipe));
    while (slices > 0 && !slab_fits(room, recipe, kernel, slices))
        slices--;
    return slices;
}

int64_t room_for_band(const gpu_room &room, const recipe &recipe, int64_t slices, int64_t wanted) {
    int64_t sinograms = min64(wanted, MOST_SINOGRAMS);
    while (sinograms > 2 && !band_fits(room, recipe, slices, sinograms))
        sinograms--;
    return sinograms;
}
