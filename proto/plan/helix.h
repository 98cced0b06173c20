/* A helix's weights. Each slice takes the views of a window that is some whole periods long, plus an edge
 * over which the weight rises at one end and falls at the other. So the views that repeat a ray always add up
 * to the same.
 *
 * The weights come after the filter. That is exact where repeated rays lie in like views: half a turn apart
 * in a parallel beam, and a whole turn in a cone. A *steep* cone sees a slice for less than a turn, so its
 * window is over the angles of the rays themselves, and changes along a row. A second pass, over rows that
 * are multiplied by their rays' tangents, makes up for that change. This is the formula of Kudo, Noo, Defrise
 * and Clackdoyle (2002). */
#pragma once

#include "proto/plan/sight.h"

/* One slice's. It has no gain if the scan has too few views of the slice. */
struct window {
    alignas(16) float middle_rad;
    float half_edges, per_edge, gain; /* it reaches half_edges / per_edge to either side */
};

EVERYWHERE struct window helix_window(const struct helix *helix, double z) {
    const double own = helix->level_rad + z / helix->rise;
    const double low = fmax(own + helix->window.low, helix->angles.low + helix->fan_rad);
    const double high = fmin(own + helix->window.high, helix->angles.high - helix->fan_rad);
    const double whole = helix->period_rad * floor((high - low - helix->least_edge_rad) / helix->period_rad);
    const double edge = fmin(high - low - whole, whole);
    const struct window none = {(float)own, 0, 1, 0},
                        window = {(float)((low + high) / 2), (float)((whole + edge) / 2 / edge),
                                  (float)(1 / edge), (float)(helix->turn_rad / whole)};
    return whole > 0 ? window : none;
}

/* A ray's place among the windows, and what it takes of their height and of their slope. */
struct turning {
    float angle_rad, height, slope;
};

/* `across` is hit_across. Rays beyond the field's fan count as its last, so that no slab lacks their views.
 */
EVERYWHERE struct turning helix_turning(const struct cone *cone, bool steep, float fan_rad, float turned_rad,
                                        float across) {
    const float own = (float)cone->hand * across, change = cone->arc ? 1 : 1 / (1 + own * own);
    const struct turning plain = {turned_rad, 1, 0};
    if (!steep)
        return plain;
    const float any = cone->arc ? own : atanf(own), fan = any < -fan_rad  ? -fan_rad
                                                          : any > fan_rad ? fan_rad
                                                                          : any;
    const struct turning turning = {turned_rad - fan, cone->moment ? 0.0F : 1.0F,
                                    cone->moment ? -change : own * change};
    return turning;
}

/* Without the window's gain. */
EVERYWHERE float window_weight(struct window window, bool steep, struct turning turning) {
    const float off = turning.angle_rad - window.middle_rad,
                inside = window.half_edges - fabsf(off) * window.per_edge;
#ifdef __CUDA_ARCH__
    const float risen = __saturatef(inside);
#else
    const float above = inside > 0 ? inside : 0, risen = above < 1 ? above : 1;
#endif
    const float height = risen * risen * (3 - 2 * risen);
    return steep ? turning.height * height -
                       turning.slope * copysignf(6 * window.per_edge, off) * risen * (1 - risen)
                 : height;
}

/* A frame's angle in the views' sense, counted on from turn to turn. */
double helix_angle(const struct recipe *recipe, double stated_rad, int64_t frame);

/* Reads the scan's angles. The rise must be known, and level_rad is set unless `keeps_level`. */
bool helix_begin(struct recipe *recipe, bool keeps_level, struct error *error);
/* Fits the window to the voxels within `radius` of the axis. */
bool helix_fit(struct recipe *recipe, double radius, bool offset, struct error *error);
/* The heights of the slices that have a window. */
struct interval helix_heights(const struct helix *helix);
/* Once the slices are known, sets the frames that the job reads, and the most that a slab does. */
void helix_choose_frames(struct recipe *recipe);
/* Those of the job's frames that these slices of a finished recipe are made from. */
struct range helix_frames_for(const struct recipe *recipe, const double *angles_rad, struct range slices);
