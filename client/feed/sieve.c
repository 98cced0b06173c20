#include "client/feed/sieve.h"

#include <pthread.h>
#include <stdlib.h>

#include "client/feed/profile.h"
#include "proto/plan/flats.h"
#include "proto/plan/frame_list.h"
#include "proto/warnings.h"

/* A sample stays for more frames than a flicker does. */
#define LEAST_FALSE_FLATS 3
/* The dimmest frames beyond this are judged too, but a mean that is made again lacks them. */
#define MOST_HELD_BYTES (1024 * MIB)

struct sample {
    int64_t number;
    uint8_t *pixels; /* the whole frame, while it is held */
    int pixel_type;
    double no_data;
    struct profile profile;
    bool is_false;
    float rows[];
};

struct sieve {
    struct frame_shape shape;
    struct mean *mean;
    pthread_rwlock_t lock; /* shared by all but the judge */
    bool is_judged;
    struct bad_frames bad;
    int64_t false_flats;
    char false_list[MAX_FRAME_LIST + 1];
    bool left_out_false;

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
    *sample = (struct sample){frame->number, pixels, shape->pixel_type, .no_data = no_data};
    for (int64_t i = 0; i < rows.count; i++) {
        float *row = sample->rows + i * shape->columns;
        pixels_to_float(row, pixels + stride_at(rows, i) * shape->columns * pixel_bytes(shape->pixel_type),
                        shape->pixel_type, shape->columns);
        for (int64_t k = 0; k < shape->columns; k++)
            row[k] = row[k] == (float)no_data ? NAN : row[k];
    }
    sample->profile = profile_of(sample->rows, rows.count, shape->columns);
    return sample;
}

static void drop_pixels(struct sample *sample) {
    free(sample->pixels);
    sample->pixels = NULL;
}

static void sample_free(struct sample *sample) {
    if (sample)
        drop_pixels(sample);
    free(sample);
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
    for (int64_t i = 0; i < sieve->count; i++)
        sample_free(sieve->samples[i]);
    pthread_rwlock_destroy(&sieve->lock);
    pthread_mutex_destroy(&sieve->mutex);
    mean_free(sieve->mean);
    free(sieve);
}

static struct sample **find_dimmest(struct sieve *sieve, bool with_pixels) {
    struct sample **dimmest = NULL;
    for (struct sample **at = sieve->samples; at < sieve->samples + sieve->count; at++)
        if ((!with_pixels || (*at)->pixels) && (!dimmest || (*at)->profile.level < (*dimmest)->profile.level))
            dimmest = at;
    return dimmest;
}

/* The true flats may come after any number of false ones, which are dimmer. */
static void keep(struct sieve *sieve, struct sample *sample) {
    struct sample **place =
        sieve->count < MAX_FLATS ? &sieve->samples[sieve->count++] : find_dimmest(sieve, false);
    if (*place && (*place)->pixels)
        sieve->held_bytes -= frame_bytes(&sieve->shape);
    sample_free(*place);
    *place = sample;
    if (sieve->held_bytes + frame_bytes(&sieve->shape) > MOST_HELD_BYTES)
        drop_pixels(*find_dimmest(sieve, true));
    else
        sieve->held_bytes += frame_bytes(&sieve->shape);
}

bool sieve_add(struct sieve *sieve, const struct frame *frame, double no_data, struct error *error) {
    struct sample *sample = sample_with_pixels(frame, no_data, error);
    if (!sample)
        return false;
    pthread_rwlock_rdlock(&sieve->lock);
    mean_add(sieve->mean, sample->pixels, sample->pixel_type, no_data);
    pthread_mutex_lock(&sieve->mutex);
    if (sieve->is_judged)
        sample_free(sample);
    else
        keep(sieve, sample);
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

/* The second brightest, since one alone may be spoiled. NULL if there is no frame. */
static const struct profile *find_model(const struct sieve *sieve) {
    const struct profile *best = NULL, *second = NULL;
    for (int64_t i = 0; i < sieve->count; i++) {
        const struct profile *profile = &sieve->samples[i]->profile;
        if (!best || profile->level > best->level) {
            second = best;
            best = profile;
        } else if (!second || profile->level > second->level) {
            second = profile;
        }
    }
    return second ? second : best;
}

bool sieve_is_all_false(struct sieve *sieve, struct sieve *earlier, const struct sample *projection) {
    pthread_rwlock_wrlock(&sieve->lock);
    const struct profile *model = sieve->is_judged ? NULL : find_model(sieve);
    const struct profile own = model ? *model : projection->profile;
    pthread_rwlock_unlock(&sieve->lock);
    pthread_rwlock_wrlock(&earlier->lock);
    const struct profile *flat = model ? find_model(earlier) : NULL;
    const bool is_false = flat && profile_has_same_shadow(&own, flat, &projection->profile);
    pthread_rwlock_unlock(&earlier->lock);
    return is_false;
}

/* The look goes by the most, so it is shown only what is left. */
static void find_false_flats(struct sieve *sieve, const struct sample *projection, bool leaves_out) {
    const struct profile *model = find_model(sieve);
    for (int64_t first = 0, end; first < sieve->count; first = end + 1) {
        for (end = first; end < sieve->count &&
                          profile_has_shadow(&sieve->samples[end]->profile, model, &projection->profile);)
            end++;
        if (end - first < LEAST_FALSE_FLATS)
            continue;
        frame_list_append(sieve->false_list, (struct range){first, end});
        for (int64_t i = first; i < end; i++, sieve->false_flats++)
            sieve->samples[i]->is_false = leaves_out;
    }
    int64_t kept = 0;
    for (int64_t i = 0; i < sieve->count; i++)
        if (sieve->samples[i]->is_false)
            sample_free(sieve->samples[i]);
        else
            sieve->samples[kept++] = sieve->samples[i];
    sieve->left_out_false = kept < sieve->count;
    sieve->count = kept;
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
static bool remake_mean(struct sieve *sieve, const char *left_out) {
    uint64_t is_bad[MAX_FLATS / 64 + 1] = {0};
    frame_list_mark(left_out, (struct range){0, sieve->count}, is_bad);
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
    sieve->bad.is_left_out = bad->count > 0 && bad->is_left_out && remake_mean(sieve, bad->list);
    sieve->left_out_false = sieve->left_out_false && (sieve->bad.is_left_out || remake_mean(sieve, ""));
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
    if (flats && !flats->is_judged && projection && settings->checks != CHECKS_NONE)
        find_false_flats(flats, projection, settings->bad_frames == BAD_FRAMES_DROP);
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
    if (flats && flats->false_flats > 0)
        warnings_add(warnings, WARNING_BAD_FLATS, flats->false_flats, flats->false_list,
                     flats->left_out_false ? "they are left out" : "they are used");
    look_warn(&verdicts, warnings);
    return warnings;
}
