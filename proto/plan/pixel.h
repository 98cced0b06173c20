/* From a raw pixel to attenuation, and from a sum to a stored voxel. The host and the GPU compile
 * this same code, so they repair and round alike. */
#pragma once

#include <math.h>

#include "proto/pixels.h"
#include "proto/plan/recipe.h"

#ifdef __CUDACC__
#define EVERYWHERE static __host__ __device__ __forceinline__
#else
#define EVERYWHERE static inline __attribute__((always_inline))
#endif

/* No logarithm of a float32 is larger. */
#define LARGEST_LOGARITHM 104.0F
/* Attenuation beyond this is taken for a bad pixel. It leaves room for every sum to stay finite. */
#define LARGEST_ATTENUATION 1e24F
#define LARGEST_TRANSMISSION 1e12F
/* Where no light came through, and no neighbour helps: a transmission of 1e-5. */
#define OPAQUE_ATTENUATION 11.512925F
/* How many columns away a repair looks for a good pixel: not far behind a dense object, but across
 * the gap between detector modules where a pixel has no value at all. */
#define OPAQUE_REACH 2
#define UNKNOWN_REACH 64

/* One row of one frame. */
struct raw_line {
    const void *pixels;
    const float *dark, *gain; /* transmission = (pixel - dark) * gain; NULL if pixels are attenuation */
    int type, columns;
    float no_data;
    /* Between two series of flats, the open beam is 1 + drift * time of what `gain` undoes; else NULL. */
    const float *drift;
    float time;
};

EVERYWHERE float line_pixel(const struct raw_line *line, int column) {
    return line->type == PIXEL_UINT16    ? (float)((const uint16_t *)line->pixels)[column]
           : line->type == PIXEL_FLOAT32 ? ((const float *)line->pixels)[column]
           : line->type == PIXEL_UINT8   ? (float)((const uint8_t *)line->pixels)[column]
                                         : (float)((const uint32_t *)line->pixels)[column];
}

EVERYWHERE float line_normalise(const struct raw_line *line, int column, float raw) {
    const float transmission = (raw - line->dark[column]) * line->gain[column];
    return line->drift ? transmission / (1 + line->drift[column] * line->time) : transmission;
}

/* Infinite where the transmission is zero or less; NaN where nothing was measured. */
EVERYWHERE float line_measure(const struct raw_line *line, int column) {
    const float raw = line_pixel(line, column);
    if (raw == line->no_data)
        return NAN;
    if (!line->gain)
        return fabsf(raw) <= LARGEST_ATTENUATION ? raw : NAN;
    const float transmission = line_normalise(line, column, raw);
    return transmission <= 0 ? INFINITY : transmission < INFINITY ? -logf(transmission) : NAN;
}

/* Interpolates between the nearest good pixels in the row. */
EVERYWHERE float line_repair(const struct raw_line *line, int column, bool opaque) {
    const int reach = opaque ? OPAQUE_REACH : UNKNOWN_REACH;
    float sum = 0, weight = 0;
    for (int side = -1; side <= 1; side += 2)
        for (int distance = 1, k = column + side; distance <= reach && k >= 0 && k < line->columns;
             distance++, k += side) {
            const float value = line_measure(line, k);
            if (fabsf(value) < INFINITY) {
                sum += value / (float)distance;
                weight += 1 / (float)distance;
                break;
            }
        }
    return weight > 0 ? sum / weight : opaque ? OPAQUE_ATTENUATION : 0;
}

/* Always finite. Adds one to *repaired if the pixel was bad. */
EVERYWHERE float line_attenuation(const struct raw_line *line, int column, unsigned *repaired) {
    const float value = line_measure(line, column);
    if (fabsf(value) < INFINITY)
        return value;
    ++*repaired;
    return line_repair(line, column, value == INFINITY);
}

/* The same as a transmission, which spares a good pixel the logarithm. */
EVERYWHERE float line_transmission(const struct raw_line *line, int column, unsigned *repaired) {
    const float raw = line_pixel(line, column);
    const float value = line->gain && raw != line->no_data ? line_normalise(line, column, raw) : 0;
    return value > 0 && value < LARGEST_TRANSMISSION
               ? value
               : fminf(LARGEST_TRANSMISSION, expf(-line_attenuation(line, column, repaired)));
}

/* An offset axis: the share of a ray that this column carries. The opposed view carries the rest. */
EVERYWHERE float column_weight(const struct row_layout *row, int column) {
    if (row->overlap_slope == 0)
        return 1;
    const float across = fminf(1, fmaxf(-1, ((float)column - row->axis_column) * row->overlap_slope));
    return 0.5F + 0.5F * sinf(1.5707963F * across);
}

/* Whether any voxel of a block of the slice lies inside it and inside its mask. */
EVERYWHERE bool grid_block_is_live(const struct slice_grid *grid, int col, int row, int width, int height) {
    const double left = grid->x0 + col, top = grid->y0 - row;
    const double x = fmax(0.0, fmax(left, -(left + width - 1))), y = fmax(0.0, fmax(-top, top - height + 1));
    return col < grid->width && row < grid->height && x * x + y * y <= grid->mask_radius * grid->mask_radius;
}

/* For uint8 and uint16 voxels: stored = (value - low) * scale, rounded and kept from 0 to top. */
struct quantiser {
    float low, scale, top;
};

static inline struct quantiser quantiser_for(const struct settings *settings) {
    const struct interval range = settings->output_range;
    const float top = settings->output_type == PIXEL_UINT8 ? 255 : 65535;
    const struct quantiser quantiser = {(float)range.low, (float)(top / (range.high - range.low)), top};
    return quantiser;
}

EVERYWHERE float quantise(struct quantiser quantiser, float value) {
    return fminf(quantiser.top, fmaxf(0, (value - quantiser.low) * quantiser.scale + 0.5F));
}

/* Keeps float16 voxels finite. */
EVERYWHERE float clamp_to_half(float value) {
    return fminf(65504.0F, fmaxf(-65504.0F, value));
}
