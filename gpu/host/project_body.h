/* Joseph's forward projection of one slice, onto a stretch of columns of a few views; and its transpose.
 * Method    neighbouring rays cross a line at most 1.42 voxels apart, so two loads hold all that a vector
 *           of them needs, and a permutation does the gather. The views share each line in the cache.
 * Twin      reference_ray_sum(). */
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
            slice->sinogram[(first_view + view) * rays->view_step + column + k] =
                crossings[view].length * sums[view][k / LANES][k % LANES];
}

/* Of a block of one slice. `lines` are its views, with zeros in the margins. */
static void transpose(const struct rays *rays, const float *lines, float *slice, int col, int row) {
    const int width = (int)min64(HOST_BLOCK, rays->grid.width - col),
              height = (int)min64(HOST_BLOCK, rays->grid.height - row);
    floats sums[HOST_BLOCK][HOST_BLOCK / LANES] = {0};
    for (int view = 0; view < rays->view_count; view++, lines += rays->columns + 2 * HOST_MARGIN) {
        const struct landing landing = landing_of(rays, view);
        const double dip = landing.per_col < 0 ? (LANES - 1) * landing.per_col : 0;
        const floats spread = lane_numbers() * (float)landing.per_col - (float)dip;
        const float slope = landing.length * landing.length;
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x += LANES) {
                const double lowest =
                    landing.origin + (col + x) * landing.per_col + (row + y) * landing.per_row + dip;
                if (lowest <= -LANES || lowest >= rays->columns)
                    continue;
                const int first = (int)(lowest + HOST_MARGIN) - HOST_MARGIN;
                const floats low = load(lines + first), high = load(lines + first + LANES),
                             at = spread + (float)(lowest - first);
                const ints whole = __builtin_convertvector(at, ints);
                const floats fall = slope * (at - __builtin_convertvector(whole, floats));
                const floats left = landing.length - fall, right = landing.length - slope + fall;
                sums[y][x / LANES] +=
                    choose(left > 0, left, (floats){0}) * permute_pair(low, high, whole) +
                    choose(right > 0, right, (floats){0}) * permute_pair(low, high, whole + 1);
            }
    }
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            slice[(int64_t)(row + y) * rays->grid.width + col + x] = sums[y][x / LANES][x % LANES];
}
