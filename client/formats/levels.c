#include "client/formats/levels.h"

#include <stdlib.h>
#include <string.h>

/* The last level is at most this long each way. */
#define SMALL 128

bool levels_begin(struct levels *levels, const struct volume *volume, bool is_wanted, struct error *error) {
    struct volume next = *volume;
    pthread_mutex_init(&levels->mutex, NULL);
    levels->list[levels->count++].volume = next;
    while (is_wanted && (levels->count == 1 || max64(next.slices, max64(next.width, next.height)) > SMALL)) {
        struct level *level = &levels->list[levels->count++];
        next.slices = divide_up(next.slices, 2);
        next.height = divide_up(next.height, 2);
        next.width = divide_up(next.width, 2);
        level->volume = next;
        if (!(level->waiting = (float **)calloc((size_t)volume_planes(&next), sizeof *level->waiting)))
            return fail(error, STATUS_NO_MEMORY, "out of memory");
    }
    return true;
}

/* It has room for a plane in float32, then one in the volume's type, and then two lines of the level before.
 */
static float *take_plane(struct levels *levels, struct level *level) {
    const struct volume *volume = &level->volume;
    pthread_mutex_lock(&levels->mutex);
    float *plane = level->spare;
    if (plane)
        memcpy((void *)&level->spare, plane, sizeof level->spare);
    pthread_mutex_unlock(&levels->mutex);
    return plane ? plane : calloc((size_t)((2 * volume->height + 4) * volume->width), sizeof *plane);
}

static void give_plane(struct levels *levels, struct level *level, float *plane) {
    if (!plane)
        return;
    pthread_mutex_lock(&levels->mutex);
    memcpy(plane, (const void *)&level->spare, sizeof level->spare);
    level->spare = plane;
    pthread_mutex_unlock(&levels->mutex);
}

static void halve_lines(float *restrict out, const float *restrict upper, const float *restrict lower,
                        int64_t width) {
    for (int64_t x = 0; x < width / 2; x++)
        out[x] = 0.25F * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]);
    if (width % 2)
        out[width / 2] = 0.5F * (upper[width - 1] + lower[width - 1]);
}

static void halve(float *out, const struct volume *small, const char *pixels, int type,
                  const struct volume *large) {
    float *room = out + 2 * small->height * small->width;
    for (int64_t y = 0; y < small->height; y++) {
        const float *lines[2];
        for (int i = 0; i < 2; i++) {
            const void *line =
                pixels + min64(2 * y + i, large->height - 1) * large->width * pixel_bytes(type);
            if (type != PIXEL_FLOAT32)
                pixels_to_float(room + i * large->width, line, type, large->width);
            lines[i] = type == PIXEL_FLOAT32 ? line : room + i * large->width;
        }
        halve_lines(out + y * small->width, lines[0], lines[1], large->width);
    }
}

/* False if the other half has yet to come: the level then keeps this one. */
static bool join(struct levels *levels, struct level *level, int64_t plane, float *half) {
    pthread_mutex_lock(&levels->mutex);
    float *other = level->waiting[plane];
    level->waiting[plane] = other ? NULL : half;
    pthread_mutex_unlock(&levels->mutex);
    for (int64_t i = 0; other && i < level->volume.width * level->volume.height; i++)
        half[i] = 0.5F * (half[i] + other[i]);
    give_plane(levels, level, other);
    return other;
}

bool levels_add(struct levels *levels, int64_t plane, const void *pixels, level_writer *write, void *context,
                struct error *error) {
    const int type = levels->list[0].volume.pixel_type;
    float *last = NULL;
    int number = 1;
    bool ok = true;
    for (; ok && number < levels->count; number++) {
        struct level *level = &levels->list[number];
        const struct volume *large = &level[-1].volume, *small = &level->volume;
        const int64_t slice = plane % large->slices, count = small->width * small->height;
        float *own = take_plane(levels, level);
        if (own)
            halve(own, small, last ? (const void *)last : pixels, last ? PIXEL_FLOAT32 : type, large);
        give_plane(levels, level - 1, last);
        if (!(last = own))
            return fail(error, STATUS_NO_MEMORY, "out of memory");
        plane = plane / large->slices * small->slices + slice / 2;
        if ((slice ^ 1) < large->slices && !join(levels, level, plane, own))
            return true;
        if (type != PIXEL_FLOAT32)
            pixels_from_float(own + count, own, type, count, 0, 1);
        ok = write(context, number, plane, type == PIXEL_FLOAT32 ? own : own + count, error);
    }
    give_plane(levels, &levels->list[number - 1], last);
    return ok;
}

void levels_free(struct levels *levels) {
    for (struct level *level = levels->list + 1; level < levels->list + levels->count; level++) {
        for (int64_t i = 0; level->waiting && i < volume_planes(&level->volume); i++)
            free(level->waiting[i]);
        free((void *)level->waiting);
        while (level->spare)
            free(take_plane(levels, level));
    }
}
