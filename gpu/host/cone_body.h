/* Back-projection through sights, of a band of rows onto one block of voxels, for up to CONE_SLICES slices.
 * Method    the voxels above each other fall on one bin, and on evenly spaced rows. So a vector holds slices:
 *           it blends two bins' runs of rows, and a permutation picks each slice's rows from them.
 *           Where the sight is not upright, each slice gathers its own four pixels.
 * Twin      reference_error(). */
#include "gpu/host/kernels.h"
#include "gpu/host/vector.h"

#define PLACES (CONE_BLOCK * CONE_BLOCK)
#define CONE_VECTORS (CONE_SLICES / LANES)

#define MOST_ROWS_PER_VOXEL 1.99F

/* The voxels of a block that lie within the mask of any slice. */
struct cone_places {
    int count;
    double x[PLACES], y[PLACES];
    /* Where they fall in the view at hand. Apart, these can be worked out in vectors. */
    int first_bins[PLACES];
    float bins[PLACES], rows[PLACES], rows_per_voxel[PLACES], weights[PLACES], bins_per_voxel[PLACES],
        recessions[PLACES];
};

/* `at` and `next` are two bins' rows in the band, and count for `left` and `right`. */
struct bin_pair {
    const float *at, *next;
    float left, right;
};

INLINE float blend(struct bin_pair bins, int row) {
    return bins.left * bins.at[row] + bins.right * bins.next[row];
}

INLINE floats blend_vector(struct bin_pair bins, int row) {
    return bins.left * load(bins.at + row) + bins.right * load(bins.next + row);
}

/* For voxels so tall that a vector's slices would spread over more than two vectors of rows. */
INLINE void add_one_by_one(const struct lens *lens, struct bin_pair bins, floats places, int count,
                           floats *sums) {
    for (int lane = 0; lane < count; lane++) {
        const float place = lens_row_within(lens, places[lane]);
        if (!lens_band_has(lens, place))
            continue;
        const int row = (int)(place - lens->band_first);
        const float upper = blend(bins, row);
        (*sums)[lane] += upper + (place - lens->band_first - (float)row) * (blend(bins, row + 1) - upper);
    }
}

/* The places lie within the band, and `top` is the first. */
INLINE floats values_at(const struct lens *lens, struct bin_pair bins, floats places, float top) {
    const int row = (int)(top - lens->band_first);
    return interpolate(blend_vector(bins, row), blend_vector(bins, row + LANES),
                       places - (lens->band_first + (float)row));
}

INLINE void add_hit(const struct lens *lens, const float *view, int rows, int slices, struct hit hit,
                    floats *sums) {
    const float right = hit.weight * hit.bin, *at = view + (int64_t)hit.first_bin * rows;
    const struct bin_pair bins = {at, at + rows, hit.weight - right, right};
    const float band_last = lens->band_first + (float)(rows - 1);
    for (int first = 0; first < slices; first += LANES, sums++) {
        const floats places = hit.row + ((float)first + lane_numbers()) * hit.rows_per_voxel;
        const float top = places[0], bottom = places[LANES - 1];
        if (hit.rows_per_voxel > MOST_ROWS_PER_VOXEL) {
            add_one_by_one(lens, bins, places, slices - first < LANES ? slices - first : LANES, sums);
        } else if (top >= lens->band_first && bottom < band_last) {
            *sums += values_at(lens, bins, places, top);
        } else if (lens_row_within(lens, top) < lens->band_end &&
                   lens_row_within(lens, bottom) >= lens->band_first) {
            const floats within = keep_within(places, 0, lens->last_row);
            const floats inside = keep_within(places, lens->band_first, band_last);
            *sums += choose((within >= lens->band_first) & (within < lens->band_end),
                            values_at(lens, bins, inside, inside[0]), (floats){0});
        }
    }
}

/* A voxel that falls off the row has no weight, so any finite value does for it. */
INLINE void add_leaning(const struct lens *lens, const float *view, int rows, int bins, int slices,
                        struct hit hit, floats *sums) {
    const float lowest = (float)-hit.first_bin, highest = (float)(bins - 1 - hit.first_bin);
    for (int first = 0; first < slices; first += LANES, sums++) {
        const floats voxels = (float)first + lane_numbers(), nearness = 1 / (1 + voxels * hit.recession);
        const floats any_bin = hit.bin + voxels * nearness * hit.bins_per_voxel;
        const floats row = keep_within(hit.row + voxels * nearness * hit.rows_per_voxel, 0, lens->last_row);
        const ints counts =
            (row >= lens->band_first) & (row < lens->band_end) & (any_bin >= lowest) & (any_bin < highest);
        const floats bin = choose(counts, any_bin, lowest - (floats){0}),
                     down = choose(counts, row - lens->band_first, (floats){0});
        const ints nearer_zero = __builtin_convertvector(bin, ints),
                   top = __builtin_convertvector(down, ints);
        const ints left = nearer_zero + (bin < __builtin_convertvector(nearer_zero, floats)); /* true is -1 */
        const ints starts = (hit.first_bin + left) * rows + top;
        const floats right = bin - __builtin_convertvector(left, floats);
        floats corners[4];
        for (int i = 0; i < 4; i++)
            corners[i] = gather_floats(view + i / 2 + i % 2 * rows, starts);
        const floats upper = corners[0] + right * (corners[1] - corners[0]),
                     lower = corners[2] + right * (corners[3] - corners[2]);
        *sums += choose(counts,
                        hit.weight * nearness * nearness *
                            (upper + (down - __builtin_convertvector(top, floats)) * (lower - upper)),
                        (floats){0});
    }
}

/* `arc` is a constant, so that the loop for a flat detector has no call in it. */
INLINE void find_hits(struct cone_places *places, struct lens lens, const bool arc, double z,
                      struct sight sight) {
    const int count = places->count;
    lens.arc = arc;
    for (int i = 0; i < count; i++) {
        const struct hit hit = hit_exactly(&lens, &sight, places->x[i], places->y[i], z);
        places->first_bins[i] = hit.first_bin;
        places->bins[i] = hit.bin;
        places->rows[i] = hit.row;
        places->weights[i] = hit.weight;
        places->rows_per_voxel[i] = hit.rows_per_voxel;
        places->bins_per_voxel[i] = hit.bins_per_voxel;
        places->recessions[i] = hit.recession;
    }
}

/* A helix's, for the block's slices. Other trajectories have gains of one. */
struct cone_windows {
    float middles[CONE_SLICES], half_edges[CONE_SLICES], per_edges[CONE_SLICES], gains[CONE_SLICES];
    struct interval angles; /* of the views that count in any of them */
};

INLINE struct cone_windows windows_of(const struct recipe *recipe, double z, int slices) {
    const bool helical = recipe_is_helical(recipe);
    struct cone_windows windows = {
        .angles = {helical ? INFINITY : -INFINITY, helical ? -INFINITY : INFINITY}};
    for (int k = 0; k < CONE_SLICES; k++) {
        const struct window own = helical
                                      ? helix_window(&recipe->path.helix, z + (double)min64(k, slices - 1))
                                      : (struct window){0, 0, 1, 1};
        windows.middles[k] = own.middle_rad, windows.half_edges[k] = own.half_edges;
        windows.per_edges[k] = own.per_edge, windows.gains[k] = own.gain;
        const double reach = own.half_edges / own.per_edge + recipe->path.helix.fan_rad;
        windows.angles = (struct interval){fmin(windows.angles.low, own.middle_rad - reach),
                                           fmax(windows.angles.high, own.middle_rad + reach)};
    }
    return windows;
}

INLINE struct window window_at(const struct cone_windows *windows, int slice) {
    return (struct window){windows->middles[slice], windows->half_edges[slice], windows->per_edges[slice], 1};
}

INLINE void weigh_by_windows(const struct host_cone *cone, const struct cone_windows *windows,
                             const struct sight *sight, struct hit hit, float *restrict weights) {
    const bool steep = cone->recipe->path.helix.steep, varies = steep && !sight_is_upright(sight);
    const float turned_rad = (float)sight->turned_rad, fan_rad = (float)cone->recipe->path.helix.fan_rad;
    const struct turning first =
        helix_turning(&cone->cone, steep, fan_rad, turned_rad, hit_across(&cone->lens, hit));
    for (int k = 0; k < CONE_SLICES; k++)
        weights[k] = window_weight(window_at(windows, k), true, first);
    for (int k = 0; varies && k < CONE_SLICES; k++)
        weights[k] = window_weight(window_at(windows, k), true,
                                   helix_turning(&cone->cone, true, fan_rad, turned_rad,
                                                 hit_across(&cone->lens, hit_further(hit, (float)k))));
}

/* `plain` is a constant, so that a circle has a loop of its own. */
INLINE void add_view(const struct host_cone *cone, const struct cone_windows *windows, int view,
                     const bool plain, const struct cone_places *places, floats (*sums)[CONE_VECTORS]) {
    const struct sight *sight = &cone->sights[view];
    const struct lens lens = cone->lens;
    const int rows = cone->rows, slices = (int)range_count(cone->slices);
    const float *filtered = cone->filtered + (int64_t)view * cone->recipe->row.bins * rows;
    const bool is_upright = plain || sight_is_upright(sight),
               helical = !plain && recipe_is_helical(cone->recipe);
    floats weights[CONE_VECTORS];
    for (int i = 0; i < places->count; i++) {
        const struct hit hit = {places->first_bins[i], places->bins[i],           places->rows[i],
                                places->weights[i],    places->rows_per_voxel[i], places->bins_per_voxel[i],
                                places->recessions[i]};
        floats own[CONE_VECTORS] = {0}, *to = helical ? own : sums[i];
        if (is_upright)
            add_hit(&lens, filtered, rows, slices, hit, to);
        else
            add_leaning(&lens, filtered, rows, cone->recipe->row.bins, slices, hit, to);
        if (helical && (i == 0 || cone->recipe->path.helix.steep))
            weigh_by_windows(cone, windows, sight, hit, (float *)weights);
        for (int k = 0; helical && k < CONE_VECTORS; k++)
            sums[i][k] += weights[k] * own[k];
    }
}

static void backproject_cone(const struct host_cone *cone, int col, int row) {
    const struct recipe *recipe = cone->recipe;
    const struct slice_grid *grid = &recipe->grid;
    const int slices = (int)range_count(cone->slices);
    double limits[CONE_SLICES], widest = -1;
    for (int slice = 0; slice < slices; slice++)
        widest =
            fmax(widest, limits[slice] = cone_slice_limit(&recipe->cone, grid, cone->slices.first + slice));
    const int width = (int)min64(CONE_BLOCK, grid->width - col),
              height = (int)min64(CONE_BLOCK, grid->height - row);
    struct cone_places places;
    double squares[PLACES];
    places.count = 0;
    for (int i = 0; i < width * height; i++) {
        const int across = col + i % width, down = row + i / width;
        const double x = grid->x0 + across, y = grid->y0 - down;
        squares[i] = x * x + y * y;
        places.x[places.count] = x;
        places.y[places.count] = y;
        places.count += squares[i] <= widest;
    }

    floats sums[PLACES][CONE_VECTORS] = {0};
    const double z = recipe->cone.z0 + (double)cone->slices.first;
    const struct cone_windows windows = windows_of(recipe, z, slices);
    for (int view = 0; places.count > 0 && view < cone->views; view++) {
        const struct sight *sight = &cone->sights[view];
        if (sight->turned_rad < windows.angles.low || sight->turned_rad > windows.angles.high)
            continue;
        if (cone->lens.arc)
            find_hits(&places, cone->lens, true, z, *sight);
        else
            find_hits(&places, cone->lens, false, z, *sight);
        if (sight_is_upright(sight) && !recipe_is_helical(recipe))
            add_view(cone, &windows, view, true, &places, sums);
        else
            add_view(cone, &windows, view, false, &places, sums);
    }

    for (int i = 0, place = 0; i < width * height; place += squares[i++] <= widest)
        for (int slice = 0; slice < slices; slice++) {
            float *voxel = cone->out[slice] + (int64_t)(row + i / width) * grid->width + col + i % width;
            *voxel = (cone->adds ? *voxel : 0) +
                     (squares[i] <= limits[slice]
                          ? cone->scale * windows.gains[slice] * sums[place][slice / LANES][slice % LANES]
                          : 0);
        }
}
