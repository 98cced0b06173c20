/* Cone-beam back-projection of a band of rows onto one block of voxels, for up to CONE_SLICES slices.
 * Method    the voxels above each other fall on one bin, and on evenly spaced rows. So a vector holds slices:
 *           it blends two bins' runs of rows, and a permutation picks each slice's rows from them.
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
    float bins[PLACES], rows[PLACES], rows_per_voxel[PLACES], weights[PLACES];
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
INLINE void add_one_by_one(const struct cone_lens *lens, struct bin_pair bins, floats places, int count,
                           floats *sums) {
    for (int lane = 0; lane < count; lane++) {
        const float place = cone_row_within(lens, places[lane]);
        if (!cone_band_has(lens, place))
            continue;
        const int row = (int)(place - lens->band_first);
        const float upper = blend(bins, row);
        (*sums)[lane] += upper + (place - lens->band_first - (float)row) * (blend(bins, row + 1) - upper);
    }
}

/* The places lie within the band, and `top` is the first. */
INLINE floats values_at(const struct cone_lens *lens, struct bin_pair bins, floats places, float top) {
    const int row = (int)(top - lens->band_first);
    return interpolate(blend_vector(bins, row), blend_vector(bins, row + LANES),
                       places - (lens->band_first + (float)row));
}

INLINE void add_hit(const struct cone_lens *lens, const float *view, int rows, int slices,
                    struct cone_hit hit, floats *sums) {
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
        } else if (cone_row_within(lens, top) < lens->band_end &&
                   cone_row_within(lens, bottom) >= lens->band_first) {
            const floats within = keep_within(places, 0, lens->last_row);
            const floats inside = keep_within(places, lens->band_first, band_last);
            *sums += choose((within >= lens->band_first) & (within < lens->band_end),
                            values_at(lens, bins, inside, inside[0]), (floats){0});
        }
    }
}

/* `arc` is a constant, so that the loop for a flat detector has no call in it. */
INLINE void find_hits(struct cone_places *places, struct cone_lens lens, const bool arc, double z,
                      struct view view) {
    const int count = places->count;
    lens.arc = arc;
    for (int i = 0; i < count; i++) {
        const struct cone_hit hit =
            cone_hit_exactly(&lens, places->x[i], places->y[i], z, view.cos, view.sin);
        places->first_bins[i] = hit.first_bin;
        places->bins[i] = hit.bin;
        places->rows[i] = hit.row;
        places->rows_per_voxel[i] = hit.rows_per_voxel;
        places->weights[i] = hit.weight;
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
    const struct cone_lens lens = cone->lens;
    const int rows = cone->rows;
    const double z = recipe->cone.z0 + (double)cone->slices.first;
    for (int view = 0; places.count > 0 && view < cone->views->count; view++) {
        const float *filtered = cone->filtered + (int64_t)view * recipe->row.bins * cone->rows;
        if (lens.arc)
            find_hits(&places, lens, true, z, cone->views->list[view]);
        else
            find_hits(&places, lens, false, z, cone->views->list[view]);
        for (int i = 0; i < places.count; i++)
            add_hit(&lens, filtered, rows, slices,
                    (struct cone_hit){places.first_bins[i], places.bins[i], places.rows[i],
                                      places.rows_per_voxel[i], places.weights[i]},
                    sums[i]);
    }

    for (int i = 0, place = 0; i < width * height; place += squares[i++] <= widest)
        for (int slice = 0; slice < slices; slice++) {
            float *voxel = cone->out[slice] + (int64_t)(row + i / width) * grid->width + col + i % width;
            *voxel =
                (cone->lens.band_first > 0 ? *voxel : 0) +
                (squares[i] <= limits[slice] ? cone->scale * sums[place][slice / LANES][slice % LANES] : 0);
        }
}
