/* Work on arrays, value by value, as the host and the GPU both compile it. */
#pragma once

#include "gpu/slab.h"

enum mix_ending { MIX_AS_IT_IS, MIX_NONNEGATIVE, MIX_INVERTED, MIX_WHERE_POSITIVE, MIX_NOISE };

/* out = ending(constant + a_factor * a + b_factor * b * weights), with the factors by part. Any input may be
 * NULL, or `out` itself. */
struct mix {
    float *out;
    const float *a, *b, *weights;
    int64_t count; /* in each part */
    int parts;
    enum mix_ending ending;
    float constant, a_factor[MAX_SLAB_SLICES], b_factor[MAX_SLAB_SLICES];
};

/* From -1 to 1, and always the same. */
EVERYWHERE float noise_at(int64_t at) {
    uint32_t bits = (uint32_t)at * 0x9e3779b1U;
    bits = (bits ^ bits >> 15) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
    return (float)(int)(bits >> 8) * 0x1p-23F - 1;
}

EVERYWHERE float mix_value(const struct mix *mix, int part, int64_t at) {
    const float a = mix->a ? mix->a_factor[part] * mix->a[at] : 0;
    const float b = mix->b ? mix->b_factor[part] * mix->b[at] * (mix->weights ? mix->weights[at] : 1) : 0;
    const float value = mix->constant + a + b;
    if (mix->ending == MIX_AS_IT_IS)
        return value;
    if (mix->ending == MIX_NOISE)
        return value * noise_at(at);
    /* A ray that only grazes a voxel is not given the weight of its tiny length. */
    return value <= 0                       ? 0
           : mix->ending == MIX_NONNEGATIVE ? value
           : mix->ending == MIX_INVERTED    ? 1 / (value > 1 ? value : 1)
                                            : 1;
}

/* Fills slices on one grid from those on another, which continue as they end. Beyond each slice's limit, the
 * square of a radius, it leaves zeros. */
struct cutout {
    struct slice_grid grid, from_grid;
    int slices;
    float *out;
    const float *values; /* or else a mask's bytes; with neither, it takes ones */
    const uint8_t *mask;
    float factor;
    double limits[MAX_SLAB_SLICES];
};

EVERYWHERE int nearest_place(double place, int count) {
    return place < 0 ? 0 : place < count - 1 ? (int)(place + 0.5) : count - 1;
}

EVERYWHERE void cut_out_voxel(const struct cutout *job, int col, int row, int slice) {
    const struct slice_grid *from = &job->from_grid;
    const double x = job->grid.x0 + col, y = job->grid.y0 - row;
    const int64_t at =
        ((int64_t)slice * from->height + nearest_place(from->y0 - y, from->height)) * from->width +
        nearest_place(x - from->x0, from->width);
    const float value = job->values ? job->values[at] : (float)(!job->mask || job->mask[at]);
    job->out[((int64_t)slice * job->grid.height + row) * job->grid.width + col] =
        x * x + y * y <= job->limits[slice] ? job->factor * value : 0;
}

/* The volume's share of one iteration of tv: two passes, each over all voxels. */
struct variation {
    int width, height, slices;
    float *answer, *ahead, *duals[3];
    const float *gradient, *support;
    float step, dual_step;
    bool nonnegative, has_one_weight;
    float weights[MAX_SLAB_SLICES];
};

/* The dual of a voxel's steps to the next ones follows them, and is kept no longer than the weight. */
EVERYWHERE void vary_dual(const struct variation *job, int col, int row, int slice) {
    const int64_t plane = (int64_t)job->width * job->height,
                  at = slice * plane + (int64_t)row * job->width + col;
    const float *own = job->ahead + at, weight = job->weights[job->has_one_weight ? 0 : slice];
    const float x = job->duals[0][at] + job->dual_step * (own[col + 1 < job->width] - *own);
    const float y = job->duals[1][at] + job->dual_step * (own[row + 1 < job->height ? job->width : 0] - *own);
    const float z = job->duals[2][at] + job->dual_step * (own[slice + 1 < job->slices ? plane : 0] - *own);
    const float size = sqrtf(x * x + y * y + z * z), kept = size > weight ? weight / size : 1;
    job->duals[0][at] = kept * x, job->duals[1][at] = kept * y, job->duals[2][at] = kept * z;
}

EVERYWHERE void vary_voxel(const struct variation *job, int col, int row, int slice) {
    const int64_t plane = (int64_t)job->width * job->height,
                  at = slice * plane + (int64_t)row * job->width + col;
    const float divergence = job->duals[0][at] - (col > 0 ? job->duals[0][at - 1] : 0) + job->duals[1][at] -
                             (row > 0 ? job->duals[1][at - job->width] : 0) + job->duals[2][at] -
                             (slice > 0 ? job->duals[2][at - plane] : 0);
    const float before = job->answer[at],
                free = job->support[at] * (before + job->step * (divergence - job->gradient[at]));
    const float after = job->nonnegative && free < 0 ? 0 : free;
    job->answer[at] = after;
    job->ahead[at] = 2 * after - before;
}

/* Filters each line of some projections. */
struct convolving {
    const float *in;
    float *out; /* may be `in` */
    int sinograms, views, columns;
    int length;         /* of a padded line: a power of two */
    const float *gains; /* in the host's memory, as in struct spectrum */
    bool adds, continues_edges;
};

/* A line begins at position 0, so the padding before it lies at the end. */
EVERYWHERE float convolving_value(const struct convolving *job, const float *line, int position) {
    return position < job->columns ? line[position]
           : !job->continues_edges ? 0
                                   : line[2 * position < job->length + job->columns ? job->columns - 1 : 0];
}

/* Runs of values that lie `step` apart. */
struct runs {
    int64_t count, length, step;
};
