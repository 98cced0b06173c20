/* An analytic test object: a shell with ellipsoids inside, none of them on the axis or mirrored by another.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PHANTOM_WHITE 30000
#define PHANTOM_DARK 100

/* The object fills most of the detector, whatever its shape. */
struct phantom {
    int64_t columns, rows;
    double center;
    /* For a cone, the distance from the source to the detector, in pixels; 0 for a parallel beam. */
    double source_pixels;
    bool arc;
    double noise; /* 1 for the noise of counting photons; 0 for none */
    bool moving;  /* adds beads and bubbles that rise, sink and swell */
    double cycle; /* how far they have come: at 1 they are as at 0 */
};

/* Attenuation per voxel at (x, y), in columns from the axis, in a detector row's slice. For a cone, a
 * voxel is a pixel scaled to the axis, and there are as many slices as rows. */
double phantom_value(const struct phantom *phantom, double x, double y, int64_t row);

/* One detector row of a frame. The beam is uneven, so the projections need their flats. `seed` picks the
 * noise. */
void phantom_projection(const struct phantom *phantom, double angle_rad, int64_t row, uint64_t seed,
                        uint16_t *counts);
void phantom_flat(const struct phantom *phantom, int64_t row, uint64_t seed, uint16_t *counts);
void phantom_dark(const struct phantom *phantom, int64_t row, uint64_t seed, uint16_t *counts);
