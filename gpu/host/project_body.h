/* Joseph's forward projection of one slice, onto a stretch of columns of a few views.
 * Method    neighbouring rays cross a line at most 1.42 voxels apart, so two loads hold all that a vector
 *           of them needs, and a permutation does the gather. The views share each line in the cache.
 * Twin      reference_projection_error(). */
#include "gpu/host/kernels.h"
#include "gpu/host/vector.h"

_Static_assert(HOST_MARGIN >= 2 * LANES + 1, "a vector that touches a line reads within its margins");

/* `start` is where the first ray crosses the line. */
INLINE void add_line(const float *line, int length, double start, double step, int vectors, floats *sums) {
    const double dip = step < 0 ? (LANES - 1) * step : 0, width = (LANES - 1) * fabs(step);
    const floats spread = lane_numbers() * (float)step - (float)dip;
    for (int i = 0; i < vectors; i++) {
        const double lowest = start + dip + i * LANES * step;
        if (lowest + width <= -1 || lowest >= length)
            continue;
        const int first = (int)(lowest + HOST_MARGIN) - HOST_MARGIN;
        sums[i] +=
            interpolate(load(line + first), load(line + first + LANES), spread + (float)(lowest - first));
    }
}

static void project(const struct host_slice *slice, int first_view, int column) {
    const struct rays *rays = slice->rays;
    const int sides[] = {rays->grid.width, rays->grid.height};
    const int views = (int)min64(PROJECT_VIEWS, rays->views->count - first_view);
    const int columns = (int)min64(PROJECT_COLUMNS, rays->columns - column),
              vectors = (int)divide_up(columns, LANES);
    struct crossing crossings[PROJECT_VIEWS];
    for (int view = 0; view < views; view++)
        crossings[view] = crossing_of(rays, first_view + view);

    floats sums[PROJECT_VIEWS][PROJECT_COLUMNS / LANES] = {0};
    for (int line = 0; line < sides[0] || line < sides[1]; line++)
        for (int view = 0; view < views; view++) {
            const struct crossing *ray = &crossings[view];
            if (line < sides[!ray->transposed])
                add_line(slice->lines[ray->transposed] + line * slice->pitches[ray->transposed],
                         sides[ray->transposed],
                         ray->origin + column * ray->per_column + line * ray->per_line, ray->per_column,
                         vectors, sums[view]);
        }
    for (int view = 0; view < views; view++)
        for (int k = 0; k < columns; k++)
            slice->sinogram[(int64_t)(first_view + view) * rays->columns + column + k] =
                crossings[view].length * sums[view][k / LANES][k % LANES];
}
