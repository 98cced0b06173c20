#include "client/feed/mean.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "proto/pixels.h"

#define BANDS 32
#define BATCH_PIXELS 2048

struct mean {
    int64_t columns, pixels;
    struct band {
        pthread_mutex_t mutex;
        int64_t frames;
    } bands[BANDS];
    double sums[];
};

struct mean *mean_new(const struct frame_shape *shape) {
    const int64_t pixels = shape->rows * shape->columns;
    struct mean *mean = calloc(1, sizeof *mean + (size_t)pixels * sizeof *mean->sums);
    if (!mean)
        return NULL;
    mean->columns = shape->columns;
    mean->pixels = pixels;
    for (int i = 0; i < BANDS; i++)
        pthread_mutex_init(&mean->bands[i].mutex, NULL);
    return mean;
}

void mean_free(struct mean *mean) {
    for (int i = 0; mean && i < BANDS; i++)
        pthread_mutex_destroy(&mean->bands[i].mutex);
    free(mean);
}

static struct range band_pixels(const struct mean *mean, int band) {
    return (struct range){mean->pixels * band / BANDS, mean->pixels * (band + 1) / BANDS};
}

static void add_band(struct mean *mean, int band, const uint8_t *pixels, int type, float no_data) {
    const struct range range = band_pixels(mean, band);
    pthread_mutex_lock(&mean->bands[band].mutex);
    for (int64_t first = range.first; first < range.end; first += BATCH_PIXELS) {
        const int64_t count = min64(BATCH_PIXELS, range.end - first);
        float values[BATCH_PIXELS];
        pixels_to_float(values, pixels + first * pixel_bytes(type), type, count);
        for (int64_t i = 0; i < count; i++)
            mean->sums[first + i] += values[i] == no_data ? NAN : values[i];
    }
    mean->bands[band].frames++;
    pthread_mutex_unlock(&mean->bands[band].mutex);
}

bool mean_add(struct mean *mean, const struct frame *frame, double no_data, struct error *error) {
    uint8_t *decoded = NULL;
    if (!frame_is_plain(frame) && !(decoded = malloc((size_t)frame_bytes(&frame->shape))))
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    const bool ok = !decoded || frame_decode(frame, decoded, error);
    for (int band = 0; ok && band < BANDS; band++)
        add_band(mean, band, decoded ? decoded : frame->payload.data, frame->shape.pixel_type,
                 (float)no_data);
    free(decoded);
    return ok;
}

void mean_read(struct mean *mean, struct range rows, float *out) {
    const int64_t first = rows.first * mean->columns, end = rows.end * mean->columns;
    for (int band = 0; band < BANDS; band++) {
        const struct range range = band_pixels(mean, band);
        pthread_mutex_lock(&mean->bands[band].mutex);
        const double frames = (double)mean->bands[band].frames;
        for (int64_t i = max64(first, range.first); i < min64(end, range.end); i++)
            out[i - first] = (float)(mean->sums[i] / frames);
        pthread_mutex_unlock(&mean->bands[band].mutex);
    }
}
