/* Where a device keeps filtered frames, and how it draws from them. A worker links host.c or cuda.cu.
 * All but store_room are called from one thread, beside the one that does slabs. */
#pragma once

#include <string.h>

#include "gpu/device.h"
#include "gpu/live/picture.h"
#include "proto/plan/feldkamp.h"
#include "proto/plan/helix.h"

struct store;

/* The bytes that it would use for filtered frames, if none are configured. */
int64_t store_room(void);
bool store_thread_begin(const struct device_config *config, struct error *error);

/* The slices of `slab` are all the recipe's sinograms, and it is calibrated. Call store_close even after a
 * failure. */
bool store_open(struct store **out, const struct slab *slab, struct error *error);
void store_close(struct store *store);
/* A closed store's memory may be kept for the next, until this. */
void store_free_spare(void);
/* The filter takes frames in groups of this many, so fewer are no quicker. */
int store_group(void);
/* How many frames store_add takes at once. */
int store_batch(const struct store *store);
/* Filters the frames in settings.frames of that same slab, which has a view of weight 1 for each. */
bool store_add(struct store *store, struct slab *slab, struct error *error);

struct ray {
    alignas(16) float cos; /* a GPU loads it all at once */
    float sin, weight;
    int place;
};

/* A device keeps this many pictures' sums, so that the next picture needs only the rays that have changed. */
#define CANVASES 8

struct drawing {
    struct plane plane;
    int slices, sinograms, bins, ray_count;
    float axis_bin, scale;
    int canvas;
    bool adds; /* to the canvas, which was last drawn with the same plane; or else it starts from zero */

    /* Where slices are not rows, each ray has a sight, whose z counts from the first slice. */
    bool has_sights;
    struct cone cone;
    struct helix helix;
    struct lens lens;
    double first_z;
};

void store_free_canvases(void);
/* `out` is pinned. */
bool store_draw(struct store *store, const struct drawing *drawing, const struct ray *rays,
                const struct quick_sight *sights, float *out, struct error *error);

/* Provided by the program. A store calls it, from any thread, as a picture that may take seconds gets on. */
void report_drawing(void);

/* The arithmetic, for both. */

EVERYWHERE uint16_t keep_value(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

EVERYWHERE float kept_value(uint16_t kept) {
    const uint32_t bits = (uint32_t)kept << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Where a pixel lies: `between` of the way from the slice at `offset` to the next; for a sight, at z. */
struct spot {
    struct window window;
    float x, y, z, between;
    int offset;
    bool inside;
};

EVERYWHERE struct spot spot_of(const struct drawing *drawing, int col, int row) {
    const struct plane *plane = &drawing->plane;
    float at[3];
    for (int i = 0; i < 3; i++)
        at[i] = plane->corner[i] + (float)col * plane->across[i] + (float)row * plane->down[i];
    const float last = (float)(drawing->slices - 1), z = fminf(last, fmaxf(0, at[2]));
    const double field = cone_field_at(&drawing->cone, drawing->first_z + z);
    const float radius = fminf(plane->radius, (float)field);
    const struct window even = {0, 0, 1, 1};
    const struct spot spot = {
        drawing->helix.rise != 0 ? helix_window(&drawing->helix, drawing->first_z + z) : even,
        at[0],
        at[1],
        z,
        z - floorf(z),
        drawing->has_sights ? 0 : (int)z * drawing->bins,
        fabsf(at[2] - z) <= 0.5F && radius >= 0 && at[0] * at[0] + at[1] * at[1] <= radius * radius};
    return spot;
}

/* Interpolates in a kept frame, `between` of the way from the sinogram at `offset` to the next. */
EVERYWHERE float kept_at(const struct drawing *drawing, const uint16_t *kept, int place, float position,
                         int offset, float between) {
    const int bin = (int)position;
    const float part = position - (float)bin;
    const uint16_t *at = kept + (int64_t)place * drawing->sinograms * drawing->bins + offset + bin;
    float value = kept_value(at[0]) + part * (kept_value(at[1]) - kept_value(at[0]));
    if (between > 0) {
        at += drawing->bins;
        value += between * (kept_value(at[0]) + part * (kept_value(at[1]) - kept_value(at[0])) - value);
    }
    return value;
}

/* One ray's part of a spot that is inside. */
EVERYWHERE float ray_value(const struct drawing *drawing, const uint16_t *kept, struct ray ray,
                           struct spot spot) {
    const float position = drawing->axis_bin + spot.x * ray.cos + spot.y * ray.sin;
    return ray.weight * kept_at(drawing, kept, ray.place, position, spot.offset, spot.between);
}

/* A steep helix gets no second pass here. Its rays without a weight may fall off the row. */
EVERYWHERE float sight_value(const struct drawing *drawing, const uint16_t *kept, struct ray ray,
                             const struct quick_sight *sight, struct spot spot) {
    const struct hit hit = hit_quickly(&drawing->lens, sight, spot.x, spot.y, spot.z);
    const float row = lens_row_within(&drawing->lens, hit.row),
                bin = fminf(fmaxf(hit.bin, 0), (float)drawing->bins - 1.01F);
    const int upper = (int)row;
    float weight = ray.weight * hit.weight;
    if (drawing->helix.rise != 0)
        weight *=
            spot.window.gain *
            window_weight(spot.window, false,
                          helix_turning(&drawing->cone, drawing->helix.steep, (float)drawing->helix.fan_rad,
                                        sight->turned_rad, hit_across(&drawing->lens, hit)));
    return weight * kept_at(drawing, kept, ray.place, bin, upper * drawing->bins, row - (float)upper);
}

#ifdef __CUDA_ARCH__
#define EACH_RAY _Pragma("unroll 8") for (int i = 0; i < count; i++)
#else
#define EACH_RAY for (int i = 0; i < count; i++)
#endif

/* Each case has a loop without a branch. A spot that lies on a whole slice skips the second one. */
EVERYWHERE float sum_rays(const struct drawing *drawing, const uint16_t *kept, const struct ray *rays,
                          const struct quick_sight *sights, int count, struct spot spot) {
    float sum = 0;
    if (drawing->has_sights) {
        EACH_RAY sum += sight_value(drawing, kept, rays[i], &sights[i], spot);
    } else if (spot.between > 0) {
        EACH_RAY sum += ray_value(drawing, kept, rays[i], spot);
    } else {
        spot.between = 0;
        EACH_RAY sum += ray_value(drawing, kept, rays[i], spot);
    }
    return sum;
}
