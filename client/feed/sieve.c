#include "client/feed/sieve.h"

#include <pthread.h>
#include <stdlib.h>

#include "proto/plan/flats.h"
#include "proto/plan/frame_list.h"
#include "proto/warnings.h"

/* Frames beyond this are judged too, but a mean that is made again lacks them. */
#define MOST_HELD_BYTES (1024 * MIB)

struct sample {
    int64_t number;
    uint8_t *pixels; /* the whole frame, while it is held */
    int pixel_type;
    double no_data;
    float rows[];
};

struct sieve {
    struct frame_shape shape;
    struct mean *mean;
    pthread_rwlock_t lock; /* shared by all but the judge */
    bool is_judged;
    struct bad_frames bad;

    pthread_mutex_t mutex; /* for adding a sample */
    int64_t count, held_bytes;
    struct sample *samples[MAX_FLATS];
};

static struct sample *sample_with_pixels(const struct frame *frame, double no_data, struct error *error) {
    const struct frame_shape *shape = &frame->shape;
    const struct stride rows = glimpse_rows((struct range){0, shape->rows});
    struct sample *sample = malloc(sizeof *sample + (size_t)(rows.count * shape->columns) * sizeof(float));
    uint8_t *pixels = malloc((size_t)frame_bytes(shape));
    if (!sample || !pixels)
        error_set(error, STATUS_NO_MEMORY, "out of memory");
    if (!sample || !pixels || !frame_decode(frame, pixels, error)) {
        free(sample);
        free(pixels);
        return NULL;
    }
    *sample = (struct sample){frame->number, pixels, shape->pixel_type, no_data};
    for (int64_t i = 0; i < rows.count; i++) {
        float *row = sample->rows + i * shape->columns;
        pixels_to_float(row, pixels + stride_at(rows, i) * shape->columns * pixel_bytes(shape->pixel_type),
                        shape->pixel_type, shape->columns);
        for (int64_t k = 0; k < shape->columns; k++)
            row[k] = row[k] == (float)no_data ? NAN : row[k];
    }
    return sample;
}

static void drop_pixels(struct sample *sample) {
    free(sample->pixels);
    sample->pixels = NULL;
}

struct sample *sample_frame(const struct frame *frame, double no_data) {
    struct sample *sample = sample_with_pixels(frame, no_data, &(struct error){0});
    if (sample)
        drop_pixels(sample);
    return sample;
}

struct sieve *sieve_new(const struct frame_shape *shape, float zinger_ratio) {
    struct sieve *sieve = calloc(1, sizeof *sieve);
    if (!sieve || !(sieve->mean = mean_new(shape, zinger_ratio))) {
        free(sieve);
        return NULL;
    }
    sieve->shape = *shape;
    pthread_rwlock_init(&sieve->lock, NULL);
    pthread_mutex_init(&sieve->mutex, NULL);
    return sieve;
}

void sieve_free(struct sieve *sieve) {
    for (int64_t i = 0; i < sieve->count; i++) {
        drop_pixels(sieve->samples[i]);
        free(sieve->samples[i]);
    }
    pthread_rwlock_destroy(&sieve->lock);
    pthread_mutex_destroy(&sieve->mutex);
    mean_free(sieve->mean);
    free(sieve);
}

bool sieve_add(struct sieve *sieve, const struct frame *frame, double no_data, struct error *error) {
    struct sample *sample = sample_with_pixels(frame, no_data, error);
    if (!sample)
        return false;
    pthread_rwlock_rdlock(&sieve->lock);
    mean_add(sieve->mean, sample->pixels, sample->pixel_type, no_data);
    pthread_mutex_lock(&sieve->mutex);
    const bool keeps = !sieve->is_judged && sieve->count < MAX_FLATS;
    if (!keeps || (sieve->held_bytes += frame_bytes(&frame->shape)) > MOST_HELD_BYTES)
        drop_pixels(sample);
    if (keeps)
        sieve->samples[sieve->count++] = sample;
    else
        free(sample);
    pthread_mutex_unlock(&sieve->mutex);
    pthread_rwlock_unlock(&sieve->lock);
    return true;
}

void sieve_read_mean(struct sieve *sieve, struct range rows, float *out) {
    mean_read(sieve->mean, rows, out);
}

static int by_number(const void *one, const void *other) {
    const int64_t a = (*(struct sample *const *)one)->number, b = (*(struct sample *const *)other)->number;
    return (a > b) - (a < b);
}

static void show(const struct glimpse *glimpse, int stack, int64_t frame, const struct sample *sample,
                 int64_t columns) {
    for (int64_t row = 0; row < glimpse->parts[stack].rows.count; row++)
        glimpse_add(glimpse, stack, frame, row, sample->rows + row * columns, PIXEL_FLOAT32);
}

/* As a scan of that one projection. If the settings do not suit it, nothing is found: its jobs will say why.
 */
static void look_at_samples(struct look *look, struct sieve *const sieves[STACK_COUNT],
                            const struct sample *projection, const struct settings *given) {
    const struct sieve *flats = sieves[STACK_FLATS], *darks = sieves[STACK_DARKS];
    const struct frame_shape *frame = flats ? &flats->shape : &darks->shape;
    const struct scan_shape shape = {1,
                                     frame->rows,
                                     frame->columns,
                                     flats ? flats->count : 0,
                                     darks ? darks->count : 0,
                                     PIXEL_FLOAT32,
                                     .no_data = NAN};
    struct settings settings;
    struct recipe recipe;
    struct glimpse glimpse = {0};
    struct error error;
    fields_set_defaults(settings_table, &settings);
    settings.columns = given->columns;
    settings.values = given->values;
    settings.white = given->white;
    settings.bad_frames = given->bad_frames;
    if (recipe_begin(&recipe, &settings, &shape, &error) &&
        glimpse_init(&glimpse, &recipe, (struct range){0, shape.rows}, &error)) {
        if (projection)
            show(&glimpse, STACK_PROJECTIONS, 0, projection, shape.columns);
        for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++)
            for (int64_t i = 0; sieves[stack] && i < glimpse.parts[stack].frames.count; i++)
                show(&glimpse, stack, i, sieves[stack]->samples[i], shape.columns);
        if (look_at(look, &glimpse, &error))
            look_decide(look, &settings, true);
    }
    glimpse_free(&glimpse);
}

/* False, with the mean as it was, if no good frame is held. */
static bool leave_out_bad(struct sieve *sieve) {
    uint64_t is_bad[MAX_FLATS / 64 + 1] = {0};
    frame_list_mark(sieve->bad.list, (struct range){0, sieve->count}, is_bad);
    int64_t used = 0;
    for (int64_t i = 0; i < sieve->count; i++) {
        const struct sample *sample = sieve->samples[i];
        if (!sample->pixels || bit_is_set(is_bad, i))
            continue;
        if (used++ == 0)
            mean_clear(sieve->mean);
        mean_add(sieve->mean, sample->pixels, sample->pixel_type, sample->no_data);
    }
    return used > 0;
}

static void take_verdict(struct sieve *sieve, const struct bad_frames *bad) {
    sieve->is_judged = true;
    sieve->bad = *bad;
    sieve->bad.is_left_out = bad->count > 0 && bad->is_left_out && leave_out_bad(sieve);
    for (int64_t i = 0; i < sieve->count; i++)
        drop_pixels(sieve->samples[i]);
}

json_t *sieves_judge(struct sieve *flats, struct sieve *darks, const struct sample *projection,
                     const struct settings *settings) {
    struct sieve *const sieves[STACK_COUNT] = {[STACK_FLATS] = flats, [STACK_DARKS] = darks};
    struct look look = {0}, verdicts = {0};
    bool has_new = false;
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++)
        if (sieves[stack]) {
            pthread_rwlock_wrlock(&sieves[stack]->lock);
            qsort((void *)sieves[stack]->samples, (size_t)sieves[stack]->count, sizeof(struct sample *),
                  by_number);
            has_new |= !sieves[stack]->is_judged;
        }
    if (has_new && settings->checks != CHECKS_NONE)
        look_at_samples(&look, sieves, projection, settings);
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++)
        if (sieves[stack]) {
            /* The daemon tells of a swap, since the means show it. */
            if (!sieves[stack]->is_judged)
                take_verdict(sieves[stack], look.swapped ? &(struct bad_frames){0} : &look.bad[stack]);
            verdicts.bad[stack] = sieves[stack]->bad;
            pthread_rwlock_unlock(&sieves[stack]->lock);
        }
    json_t *warnings = warnings_new();
    look_warn(&verdicts, warnings);
    return warnings;
}
