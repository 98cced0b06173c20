/* Cone-beam back-projection of a band of rows onto one block of voxels, for up to CONE_SLICES slices.
 * Method    the voxels above each other fall on one bin, and on evenly spaced rows. So a vector holds slices:
 *           it blends two bins' runs of rows, and a permutation picks each slice's rows from them.
 * Twin      reference_error(). */
#include "gpu/host/kernels.h"
#include "gpu/host/vector.h"

#define CONE_VECTORS (CONE_SLICES / LANES)
/* With more rows to a voxel, a vector's slices would spread over more than two vectors of rows. */
#define MOST_ROWS_PER_VOXEL 1.99F

/* The voxels of a block that lie within the mask of any slice. */
struct cone_places {
    int count;
    float x[CONE_BLOCK * CONE_BLOCK], y[CONE_BLOCK * CONE_BLOCK];
    struct cone_hit hits[CONE_BLOCK * CONE_BLOCK];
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

/* Where a vector's slices do not all fall well inside the band. */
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

INLINE void add_hit(const struct host_cone *cone, const float *view, struct cone_hit hit, float z,
                    floats *sums) {
    const struct cone_lens *lens = &cone->lens;
    const int bin = (int)hit.bin, slices = (int)range_count(cone->slices);
    const float right = hit.weight * (hit.bin - (float)bin), *at = view + (int64_t)bin * cone->rows;
    const struct bin_pair bins = {at, at + cone->rows, hit.weight - right, right};
    for (int first = 0; first < slices; first += LANES) {
        const floats places = hit.row + (z + (float)first + lane_numbers()) * hit.rows_per_voxel;
        const int count = slices - first < LANES ? slices - first : LANES;
        const float top = places[0], bottom = places[count - 1];
        if (top >= lens->band_first && bottom < lens->band_end && bottom <= lens->last_row &&
            hit.rows_per_voxel <= MOST_ROWS_PER_VOXEL) {
            const int row = (int)(top - lens->band_first);
            sums[first / LANES] += interpolate(blend_vector(bins, row), blend_vector(bins, row + LANES),
                                               places - (lens->band_first + (float)row));
        } else if (cone_row_within(lens, top) < lens->band_end &&
                   cone_row_within(lens, bottom) >= lens->band_first) {
            add_one_by_one(lens, bins, places, count, &sums[first / LANES]);
        }
    }
}

static void find_hits(struct cone_places *places, struct cone_lens lens, const struct view *view) {
    const float cos = (float)view->cos, sin = (float)view->sin;
    const int count = places->count;
    /* Apart, so that the loop for a flat detector is vectorised. */
    if (lens.arc) // NOLINT(bugprone-branch-clone)
        for (int i = 0; i < count; i++)
            places->hits[i] = cone_hit_of(&lens, places->x[i], places->y[i], cos, sin);
    else
        for (int i = 0; i < count; i++)
            places->hits[i] = cone_hit_of(&lens, places->x[i], places->y[i], cos, sin);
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
    double squares[CONE_BLOCK * CONE_BLOCK];
    places.count = 0;
    for (int i = 0; i < width * height; i++) {
        const int across = col + i % width, down = row + i / width;
        const double x = grid->x0 + across, y = grid->y0 - down;
        squares[i] = x * x + y * y;
        places.x[places.count] = (float)x;
        places.y[places.count] = (float)y;
        places.count += squares[i] <= widest;
    }

    floats sums[CONE_BLOCK * CONE_BLOCK][CONE_VECTORS] = {0};
    const float z = (float)(recipe->cone.z0 + (double)cone->slices.first);
    for (int view = 0; places.count > 0 && view < cone->views->count; view++) {
        const float *filtered = cone->filtered + (int64_t)view * recipe->row.bins * cone->rows;
        find_hits(&places, cone->lens, &cone->views->list[view]);
        for (int i = 0; i < places.count; i++)
            add_hit(cone, filtered, places.hits[i], z, sums[i]);
    }

    for (int i = 0, place = 0; i < width * height; place += squares[i++] <= widest)
        for (int slice = 0; slice < slices; slice++) {
            float *voxel = cone->out[slice] + (int64_t)(row + i / width) * grid->width + col + i % width;
            *voxel =
                (cone->lens.band_first > 0 ? *voxel : 0) +
                (squares[i] <= limits[slice] ? cone->scale * sums[place][slice / LANES][slice % LANES] : 0);
        }
}
