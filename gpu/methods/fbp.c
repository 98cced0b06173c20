/* Filtered back-projection, which for a cone is Feldkamp's method. The Fourier method has the same stages,
 * with kernels that keep the views as spectra: see gpu/fourier/gridding.h. */
#include "gpu/methods/method.h"

static bool reconstruct(struct run *run, struct error *error) {
    struct slab *slab = run->slab;
    for (struct piece piece = {0}; run_next_piece(run, &piece);)
        if (!device_stages.filter(slab, &piece, error) ||
            !device_stages.backproject(slab, &piece, slab_output_scale(slab), NULL, error) ||
            (piece.band.end == piece.sinograms.end && piece.moment == slab->recipe.path.helix.steep &&
             !device_stages.output(slab, piece.slices, NULL, error)))
            return false;
    return true;
}

const struct method fbp_method = {.backprojections = 1, .begin = reconstruct};
