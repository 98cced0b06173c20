#include "gpu/cuda/kernels/layers.cuh"

namespace {

__global__ void find_common(slice_tally *tallies, int count) {
    float largest = 0;
    for (int i = threadIdx.x; i < count; i += 32)
        largest = fmaxf(largest, tallies[i].largest);
    note_largest(tallies[count], largest);
}

} // namespace

layers_job layers_begin(const gpu_slab &band, const backprojection &given) {
    const recipe &recipe = given.slab->recipe;
    const range slices = given.slab->slices;
    layers_job job = {.grid = recipe.grid,
                      .lens = lens_of(&recipe, given.piece.sinograms, given.piece.band),
                      .first_z = recipe.cone.z0 + (double)slices.first,
                      .slices = (int)range_count(slices),
                      .rows = band.slices,
                      .pitch_bins = band.pitch_bins,
                      .common = band.tallies + band.slices,
                      .scale = band.output_scale,
                      .adds = piece_adds(&given.piece),
                      .voxels = band.voxels};
    for (int i = 0; i < MAX_SLAB_SLICES; i++)
        job.limits[i] = i < job.slices ? cone_slice_limit(&recipe.cone, &recipe.grid, slices.first + i) : -1;
    find_common<<<1, 32, 0, given.stream>>>(band.tallies, band.slices);
    return job;
}

int64_t layers_bytes(const recipe &recipe, int64_t sinograms, int pitch_bins) {
    return sizeof(texel<__half, 4>) * pitch_bins *
           min64(layers_lines(sinograms), round_up(recipe_slab_frames(&recipe), 2) * sinograms);
}
