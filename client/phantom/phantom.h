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
    double radius, height; /* of the field that the object is scaled to, in voxels; 0 for the detector's */
    double noise;          /* 1 for the noise of counting photons; 0 for none */
    double rings;          /* the spread of the pixels' gains in the projections, which the flats lack */
    bool moving;           /* adds beads and bubbles that rise, sink and swell */
    double cycle;          /* how far they have come: at 1 they are as at 0 */
};

/* A view by the settings of docs/trajectories.md. The beam is lifted by `lift` voxels along z. */
struct phantom_view {
    double angle_rad, tilt_rad, roll_rad, lift;
};
void phantom_pose(const struct phantom *phantom, struct phantom_view view, double pose[12]);

/* Attenuation per voxel at (x, y), in columns from the axis, in a detector row's slice. For a cone, a
 * voxel is a pixel scaled to the axis, and there are as many slices as rows. */
double phantom_value(const struct phantom *phantom, double x, double y, int64_t row);

/* One detector row of a frame. The beam is uneven, so the projections need their flats. `seed` picks the
 * noise. */
void phantom_projection(const struct phantom *phantom, double angle_rad, int64_t row, uint64_t seed,
                        uint16_t *counts);
/* Likewise from a pose, as in docs/trajectories.md. If the detector is an arc, the pose is of its tangent. */
void phantom_posed_projection(const struct phantom *phantom, const double *pose, int64_t row, uint64_t seed,
                              uint16_t *counts);
/* Applies `rings` to a row of a projection. */
void phantom_add_stripes(const struct phantom *phantom, int64_t row, uint16_t *counts);
void phantom_flat(const struct phantom *phantom, int64_t row, uint64_t seed, uint16_t *counts);
void phantom_dark(const struct phantom *phantom, int64_t row, uint64_t seed, uint16_t *counts);
