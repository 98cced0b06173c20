/* Where a device keeps filtered frames, and how it draws from them. A worker links host.c or cuda.cu.
 * All but store_room are called from one thread, beside the one that does slabs. */
#ifndef GPU_LIVE_STORE_H
#define GPU_LIVE_STORE_H

#include <string.h>

#include "gpu/device.h"
#include "gpu/live/picture.h"

struct store;

/* The bytes that it would use for filtered frames, if none are configured. */
int64_t store_room(void);
bool store_thread_begin(const struct device_config *config, struct error *error);

/* `slab` is prepared for all the recipe's slices. Call store_close even after a failure. */
bool store_open(struct store **out, const struct slab *slab, struct error *error);
void store_close(struct store *store);
/* A closed store's memory may be kept for the next, until this. */
void store_free_spare(void);
/* How many frames store_add takes at once. */
int store_batch(const struct store *store);
/* Filters the frames in settings.frames of that same slab, which has a view of weight 1 for each. */
bool store_add(struct store *store, struct slab *slab, struct error *error);

struct ray {
    float cos, sin, weight;
    int place;
};

struct drawing {
    struct plane plane;
    int slices, bins, ray_count;
    float axis_bin, scale;
};

/* `out` is pinned. */
bool store_draw(struct store *store, const struct drawing *drawing, const struct ray *rays, float *out,
                struct error *error);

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

/* Where a pixel lies: `between` of the way from the slice at `offset` to the next. */
struct spot {
    float x, y, between;
    int offset;
    bool inside;
};

EVERYWHERE struct spot spot_of(const struct drawing *drawing, int col, int row) {
    const struct plane *plane = &drawing->plane;
    float at[3];
    for (int i = 0; i < 3; i++)
        at[i] = plane->corner[i] + (float)col * plane->across[i] + (float)row * plane->down[i];
    const float last = (float)(drawing->slices - 1), z = fminf(last, fmaxf(0, at[2]));
    const struct spot spot = {at[0], at[1], z - floorf(z), (int)z * drawing->bins,
                              fabsf(at[2] - z) <= 0.5F &&
                                  at[0] * at[0] + at[1] * at[1] <= plane->radius * plane->radius};
    return spot;
}

/* One ray's part of a spot that is inside. */
EVERYWHERE float ray_value(const struct drawing *drawing, const uint16_t *kept, struct ray ray,
                           struct spot spot) {
    const float position = drawing->axis_bin + spot.x * ray.cos + spot.y * ray.sin;
    const int bin = (int)position;
    const float part = position - (float)bin;
    const uint16_t *at = kept + (int64_t)ray.place * drawing->slices * drawing->bins + spot.offset + bin;
    float value = kept_value(at[0]) + part * (kept_value(at[1]) - kept_value(at[0]));
    if (spot.between > 0) {
        at += drawing->bins;
        value += spot.between * (kept_value(at[0]) + part * (kept_value(at[1]) - kept_value(at[0])) - value);
    }
    return ray.weight * value;
}

#endif
