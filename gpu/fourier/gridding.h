/* The Fourier method, as the host and the GPU both compile it. docs/fourier.md explains it.
 *
 * A filtered view's spectrum lies on a line through the middle of the slice's spectrum. Slices are real, so
 * half of that line is kept: a spoke. Each tile of a square grid gathers the samples near it, weighted by a
 * window. An inverse FFT of the grid gives the slice times the window's transform, which is then divided out.
 *
 * Without the filter, that is the Fourier projector's transpose. The projector has the same steps backwards:
 * each sample takes the cells near it, by the same window.
 */
#pragma once

#include "gpu/rays.h"

#define GRIDDING_LANES 8    /* slices whose samples lie side by side */
#define GRIDDING_TILE 4     /* cells along a tile's side */
#define GRIDDING_WIDTH 7    /* of the window, in cells */
#define GRIDDING_BETA 12.8F /* its steepness, for a grid 1.25 times the slice */
#define GRIDDING_BUCKETS 16384

struct spoke {
    double x, y; /* cells from one sample to the next; x is not negative */
    int view;
};

/* Its pointers are the device's. */
struct gridding {
    int side;                   /* of the grid, in cells. Only the half with x from 0 to side / 2 is made */
    int samples;                /* on a spoke */
    const struct spoke *spokes; /* by rising slant */
    const int *buckets;         /* the first spoke in each, and then their number */
    const float *undo;          /* the factor of a row or a column, by its distance from the middle one */
};

/* What those point to. */
struct gridding_tables {
    int buckets[GRIDDING_BUCKETS + 1];
    float undo[MAX_SLICE_WIDTH / 2 + 1];
    struct spoke spokes[MAX_JOB_FRAMES]; /* last, so that the unused ones need no upload */
};

/* A multiple of 8, and a power of two times 1, 3, 5, 9 or 15. */
int gridding_side(const struct slice_grid *grid, int padded);
/* The projector's rows, which are padded only until no part of the grid wraps round onto a column. */
struct row_layout gridding_row(const struct rays *rays);
/* Fills `tables`, and points the result at their copy `on_device`. */
struct gridding gridding_plan(const struct slice_grid *grid, int padded, const struct views *views,
                              struct gridding_tables *tables, const struct gridding_tables *on_device);
/* The measure of a slice's work: its samples and cells. */
double gridding_work(const struct slice_grid *grid, int padded, int64_t views);

/* A slice's rows run against y. */
EVERYWHERE struct spoke gridding_spoke(const struct view *view, int index, int side, int padded) {
    const double cells = (view->cos < 0 ? -1.0 : 1.0) * side / padded;
    const struct spoke spoke = {cells * view->cos, -cells * view->sin, index};
    return spoke;
}

/* Where a transform has the slice's row or column `index` of `count`. */
EVERYWHERE int gridding_wrapped(int index, int count, int side) {
    return index < count / 2 ? index - count / 2 + side : index - count / 2;
}

/* For the projector, the half of the grid that is kept has this many more cells on every side. */
#define GRIDDING_RIM (GRIDDING_WIDTH / 2 + 1)

/* The kept cell that one at (x, y) repeats, with y from 0 to before side. */
struct kept_cell {
    int x, y;
    float sign; /* -1 if it is conjugated */
};

EVERYWHERE struct kept_cell gridding_kept_cell(int x, int y, int side) {
    const bool opposite = x < 0 || x > side / 2;
    const struct kept_cell cell = {!opposite ? x
                                   : x < 0   ? -x
                                             : side - x,
                                   (side + (opposite ? -y : y)) % side, opposite ? -1.0F : 1.0F};
    return cell;
}

/* The exponential of a semicircle. */
EVERYWHERE float gridding_window(float cells) {
    const float inside = 1 - cells * cells * (4.0F / (GRIDDING_WIDTH * GRIDDING_WIDTH));
    return inside > 0 ? expf(GRIDDING_BETA * (sqrtf(inside) - 1)) : 0;
}

/* The bucket of a direction whose x is not negative. It rises with the angle. */
EVERYWHERE int gridding_bucket(float x, float y) {
    const int bucket = (int)((y / (x + fabsf(y)) + 1) * (GRIDDING_BUCKETS * 0.5F));
    return bucket < GRIDDING_BUCKETS ? bucket : GRIDDING_BUCKETS - 1;
}

/* Sample k of a view's spectrum is turned by k times this many turns, which puts the grid's origin on the
 * slice's middle voxel. It is then conjugated if the view's cosine is negative. */
EVERYWHERE double gridding_turns(const struct slice_grid *grid, const struct row_layout *row,
                                 const struct view *view) {
    const int col = grid->width / 2, line = grid->height / 2;
    return (row->first_bin + row->axis_bin + (grid->x0 + col) * view->cos + (grid->y0 - line) * view->sin) /
           row->padded;
}

/* The two ends of a spoke are also on the half that is not kept. */
EVERYWHERE float gridding_share(int k, int padded) {
    return k == 0 || 2 * k == padded ? 0.5F : 1;
}

/* The grid repeats, and holds each sample also conjugated at the opposite place. So a tile has up to four
 * images that spokes may pass. */
#define TILE_IMAGES 4
struct tile_image {
    int x, y;              /* of the first cell */
    float sign;            /* -1 if it takes the samples opposite, and conjugated */
    float low[2], high[2]; /* the box in which they lie on the spokes */
    int first_spoke, end_spoke;
};

/* x is from 0 to side / 2, and y from -side / 2 to before side / 2. */
EVERYWHERE struct tile_image tile_image_of(const struct gridding *plan, int x, int y, int index) {
    const bool opposite = index & 1;
    const float middle = (GRIDDING_TILE - 1) * 0.5F, reach = middle + GRIDDING_WIDTH * 0.5F;
    struct tile_image image = {opposite && 4 * x > plan->side ? x - plan->side : x,
                               index < 2 ? y
                               : y < 0   ? y + plan->side
                                         : y - plan->side,
                               opposite ? -1.0F : 1.0F,
                               {0, 0},
                               {0, 0},
                               0,
                               0};
    for (int axis = 0; axis < 2; axis++) {
        const float at = image.sign * ((float)(axis ? image.y : image.x) + middle);
        image.low[axis] = at - reach;
        image.high[axis] = at + reach;
    }
    const float near_x = image.low[0] > 0 ? image.low[0] : 0, far_x = image.high[0];
    const float near_y = image.low[1] > 0 ? image.low[1] : image.high[1] < 0 ? image.high[1] : 0;
    if (far_x < 0 || 4 * (near_x * near_x + near_y * near_y) > (float)plan->side * (float)plan->side)
        return image;
    image.first_spoke = plan->buckets[gridding_bucket(image.low[1] < 0 ? near_x : far_x, image.low[1])];
    image.end_spoke = plan->buckets[gridding_bucket(image.high[1] > 0 ? near_x : far_x, image.high[1]) + 1];
    return image;
}

/* The samples of a spoke that reach a tile. The first is (x, y) from the tile's first cell. */
struct spoke_part {
    int first, count;
    float x, y, step_x, step_y;
};

EVERYWHERE struct spoke_part gridding_cross(const struct gridding *plan, const struct tile_image *image,
                                            const struct spoke *spoke) {
    const float steps[] = {(float)spoke->x, (float)spoke->y};
    float enter = 0, leave = (float)(plan->samples - 1);
    for (int axis = 0; axis < 2; axis++) {
        /* No side of the box is at zero, so a step of zero gives infinities with the right signs. */
        const float per_cell = 1 / steps[axis], a = image->low[axis] * per_cell,
                    b = image->high[axis] * per_cell;
        const float early = a < b ? a : b, late = a < b ? b : a;
        enter = early > enter ? early : enter;
        leave = late < leave ? late : leave;
    }
    const bool any = enter <= leave;
    const int first = any ? (int)enter + ((float)(int)enter < enter) : 0;
    const double along = (double)image->sign * first;
    const struct spoke_part run = {first,
                                   any ? (int)leave + 1 - first : 0,
                                   (float)(along * spoke->x - image->x),
                                   (float)(along * spoke->y - image->y),
                                   image->sign * steps[0],
                                   image->sign * steps[1]};
    return run;
}
