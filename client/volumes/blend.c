#include "client/volumes/blend.h"

#include <math.h>
#include <string.h>

/* A polynomial through six voxels each way. Fewer would smooth a moved part's noise, and show where it
 * begins. */
#define TAPS 6
#define KEPT (2 * TAPS)
/* So near an end, some taps lie beyond it. */
#define RIM 2.0F

/* A thread keeps the slices that it has moved within their plane, since the next planes need them too. */
struct scratch {
    struct kept {
        const struct part *part;
        int64_t slice, used_at;
    } kept[KEPT];
    int64_t clock;
    float planes[]; /* those, and then these: */
};
enum { PLANE_READ = KEPT, PLANE_HALFWAY, PLANE_OWN, PLANE_WEIGHTS, PLANE_COUNT };

/* Output i is the sum of weights[k] times input i + first + k. */
struct taps {
    int64_t first;
    float weights[TAPS];
};

static struct taps taps_for(double offset) {
    const double place = -offset - floor(-offset);
    struct taps taps = {(int64_t)floor(-offset) + 1 - TAPS / 2, {0}};
    for (int k = 0; k < TAPS; k++) {
        double weight = 1;
        for (int j = 0; j < TAPS; j++)
            weight *= j == k ? 1 : (place + TAPS / 2.0 - 1 - j) / (k - j);
        taps.weights[k] = (float)weight;
    }
    return taps;
}

static int64_t plane_voxels(const struct blend *blend) {
    return blend->volume.width * blend->volume.height;
}

int64_t blend_scratch_bytes(const struct blend *blend) {
    return (int64_t)sizeof(struct scratch) + 4 * plane_voxels(blend) * PLANE_COUNT;
}

static void add_scaled(float *restrict out, const float *restrict in, float weight, int64_t count) {
    for (int64_t i = 0; weight != 0 && i < count; i++)
        out[i] += weight * in[i];
}

/* Beyond the part, its edge stands in. */
static void move_in_plane(const struct blend *blend, const struct part *part, const float *in, float *halfway,
                          float *out) {
    const int64_t width = part_size(part, 2), height = part_size(part, 1), wide = blend->volume.width;
    const struct taps down = taps_for(part->offset[1]), across = taps_for(part->offset[2]);
    memset(out, 0, (size_t)plane_voxels(blend) * sizeof *out);
    for (int64_t y = 0; y < blend->volume.height; y++, out += wide) {
        memset(halfway, 0, (size_t)width * sizeof *halfway);
        for (int k = 0; k < TAPS; k++)
            add_scaled(halfway, in + clamp64(y + down.first + k, 0, height - 1) * width, down.weights[k],
                       width);
        for (int k = 0; k < TAPS; k++) {
            const int64_t shift = across.first + k, first = clamp64(-shift, 0, wide),
                          end = clamp64(width - shift, first, wide);
            add_scaled(out + first, halfway + clamp64(first + shift, 0, width), across.weights[k],
                       end - first);
            for (int64_t x = 0; x < first; x++)
                out[x] += across.weights[k] * halfway[0];
            for (int64_t x = end; x < wide; x++)
                out[x] += across.weights[k] * halfway[width - 1];
        }
    }
}

static const float *fetch(const struct blend *blend, struct scratch *scratch, struct part *part,
                          int64_t slice, struct error *error) {
    const int64_t voxels = plane_voxels(blend);
    int oldest = 0;
    for (int i = 0; i < KEPT; i++) {
        if (scratch->kept[i].part == part && scratch->kept[i].slice == slice) {
            scratch->kept[i].used_at = ++scratch->clock;
            return scratch->planes + i * voxels;
        }
        oldest = scratch->kept[i].used_at < scratch->kept[oldest].used_at ? i : oldest;
    }
    float *read = scratch->planes + PLANE_READ * voxels, *moved = scratch->planes + oldest * voxels;
    if (!volume_file_read(&part->file, slice, (struct range){0, part_size(part, 1)}, read, error))
        return NULL;
    move_in_plane(blend, part, read, scratch->planes + PLANE_HALFWAY * voxels, moved);
    scratch->kept[oldest] = (struct kept){part, slice, ++scratch->clock};
    return moved;
}

/* A voxel counts by how far it lies from where its part's data end. `z` is within the part. */
static void add_weighted(const struct blend *blend, const struct part *part, float z, const float *own,
                         float *weights, float *out) {
    const int64_t top = llround(part->offset[1]), left = llround(part->offset[2]), wide = blend->volume.width;
    for (int64_t y = max64(0, top); y < min64(blend->volume.height, top + part_size(part, 1)); y++)
        for (int64_t x = max64(0, left); x < min64(wide, left + part_size(part, 2)); x++) {
            const struct span span = part_span(part, y - top, x - left);
            const float below = z + 1 - (float)span.first, above = (float)span.end - z,
                        depth = below < above ? below : above;
            const float weight =
                depth < 0.5F || span.end == 0 ? 0 : 1e-3F * depth + (depth > RIM ? depth - RIM : 0);
            const int64_t at = y * wide + x;
            weights[at] += weight;
            if (weight > 0) /* a running mean leaves a lone part's values as they are */
                out[at] += weight / weights[at] * (own[at] - out[at]);
        }
}

bool blend_plane(void *context, void *memory, int64_t plane, float *out, struct error *error) {
    const struct blend *blend = context;
    struct scratch *scratch = memory;
    const int64_t voxels = plane_voxels(blend);
    float *own = scratch->planes + PLANE_OWN * voxels, *weights = scratch->planes + PLANE_WEIGHTS * voxels;
    memset(out, 0, (size_t)voxels * sizeof *out);
    memset(weights, 0, (size_t)voxels * sizeof *weights);
    for (struct part *part = blend->parts; part < blend->parts + blend->count; part++) {
        const double z = (double)plane - part->offset[0];
        const struct taps deep = taps_for(part->offset[0]);
        if (z < -0.5 || z > (double)part_size(part, 0) - 0.5)
            continue;
        memset(own, 0, (size_t)voxels * sizeof *own);
        for (int k = 0; k < TAPS; k++) {
            if (deep.weights[k] == 0)
                continue;
            const float *moved = fetch(blend, scratch, part,
                                       clamp64(plane + deep.first + k, 0, part_size(part, 0) - 1), error);
            if (!moved)
                return false;
            add_scaled(own, moved, deep.weights[k], voxels);
        }
        add_weighted(blend, part, (float)z, own, weights, out);
    }
    return true;
}
