#include "client/recon/profiles.h"

#include <math.h>
#include <stdlib.h>

#include "proto/pixels.h"
#include "proto/plan/flats.h"

/* A mean takes about this many pixels of its line, and of this many flats. */
#define SAMPLES 256
#define FLATS 4
/* Where reading one frame decompresses more than this, none are read. */
#define LARGEST_BLOCK_BYTES (256 * MIB)
#define LEAST_LIKENESS 0.5
#define AIR_SHARE 0.1

static bool read_level(struct profiles *profiles, int stack, bool is_used, float fallback, float *plane) {
    struct source *source = profiles->source;
    const struct range frames = {0, is_used ? min64(FLATS, source->stacks[stack].frames) : 0};
    for (int64_t i = 0; i < source->rows * source->columns; i++)
        plane[i] = fallback;
    return frames.end == 0 || source_read_mean(source, stack, frames, (struct range){0, source->rows}, 0,
                                               plane, &profiles->error);
}

static bool prepare(struct profiles *profiles) {
    const struct source *source = profiles->source;
    const struct settings *settings = profiles->settings;
    const size_t pixels = (size_t)(source->rows * source->columns);
    profiles->planes = calloc(3 * pixels, sizeof(float));
    profiles->stored = calloc(pixels, sizeof(float));
    profiles->known = (float **)calloc((size_t)source->stacks[STACK_PROJECTIONS].frames, sizeof(float *));
    if (!profiles->planes || !profiles->stored || !profiles->known)
        return fail(&profiles->error, STATUS_NO_MEMORY, "out of memory");
    return read_level(profiles, STACK_FLATS, settings_use_flats(settings),
                      isnan(settings->white) ? 1 : (float)settings->white, profiles->planes + pixels) &&
           read_level(profiles, STACK_DARKS, settings->values == VALUES_COUNTS, 0,
                      profiles->planes + 2 * pixels);
}

/* Of `count` pixels that lie `step` apart. NaN if none has a value. */
static float mean_of(const struct profiles *profiles, int64_t first, int64_t step, int64_t count) {
    const int64_t pixels = profiles->source->rows * profiles->source->columns;
    const float *frame = profiles->planes, *flat = frame + pixels, *dark = flat + pixels;
    float sum = 0, used = 0;
    for (int64_t i = 0, stride = max64(1, count / SAMPLES); i < count; i += stride) {
        const int64_t at = first + i * step;
        const float value = profiles->settings->values == VALUES_ATTENUATION
                                ? frame[at]
                                : -logf((frame[at] - dark[at]) / (flat[at] - dark[at]));
        if (isfinite(value) && frame[at] != (float)profiles->source->no_data)
            sum += value, used++;
    }
    return used > 0 ? sum / used : NAN;
}

static const float *profile_of(struct profiles *profiles, int way, int64_t frame) {
    struct source *source = profiles->source;
    const struct source_stack *stack = &source->stacks[STACK_PROJECTIONS];
    const int64_t rows = source->rows, columns = source->columns;
    if (stack->block_frames >
            max64(1, LARGEST_BLOCK_BYTES / (rows * columns * pixel_bytes(stack->pixel_type))) ||
        profiles->error.status != STATUS_OK || (!profiles->known && !prepare(profiles)))
        return NULL;
    float *means = profiles->known[frame];
    if (!means) {
        means = profiles->known[frame] = calloc((size_t)(columns + rows), sizeof *means);
        if (!(means || fail(&profiles->error, STATUS_NO_MEMORY, "out of memory")) ||
            !source_read(source, STACK_PROJECTIONS, (struct range){frame, frame + 1}, (struct range){0, rows},
                         profiles->stored, &profiles->error))
            return NULL;
        pixels_to_float(profiles->planes, profiles->stored, stack->pixel_type, rows * columns);
        for (int64_t i = 0; i < columns; i++)
            means[i] = mean_of(profiles, i, columns, rows);
        for (int64_t i = 0; i < rows; i++)
            means[columns + i] = mean_of(profiles, i * columns, 1, columns);
    }
    return way == WAY_ROWS ? means + columns : means;
}

/* 1 if b[i + offset] is a[i] but for a constant, and 0 if they are unrelated or even. */
static double likeness(const float *a, const float *b, int64_t size, int64_t offset) {
    double count = 0, sum_a = 0, sum_b = 0, squares = 0, products = 0;
    for (int64_t i = max64(0, -offset); i < min64(size, size - offset); i++) {
        const double one = a[i], other = b[i + offset];
        if (isnan(one + other))
            continue;
        count++, sum_a += one, sum_b += other;
        squares += one * one + other * other, products += one * other;
    }
    const double spread = squares - (sum_a * sum_a + sum_b * sum_b) / count;
    return spread > 1e-9 * squares ? 2 * (products - sum_a * sum_b / count) / spread : 0;
}

double profiles_offset(struct profiles *profiles, int way, int64_t first, int64_t second, double reach) {
    const float *a = profile_of(profiles, way, first), *b = profile_of(profiles, way, second);
    const int64_t size = way == WAY_ROWS ? profiles->source->rows : profiles->source->columns;
    const int64_t most = (int64_t)fmin(ceil(reach), (double)size / 2);
    int64_t best = most;
    double peak = LEAST_LIKENESS;
    for (int64_t offset = -most; a && b && offset <= most; offset++) {
        const double own = likeness(a, b, size, offset);
        best = own > peak ? offset : best;
        peak = fmax(peak, own);
    }
    if (!a || !b || llabs(best) == most)
        return NAN;
    const double before = likeness(a, b, size, best - 1), after = likeness(a, b, size, best + 1);
    return (double)best + (after - before) / (2 * (2 * peak - before - after));
}

double profiles_centroid(struct profiles *profiles, int64_t frame) {
    const float *means = profile_of(profiles, WAY_COLUMNS, frame);
    if (!means)
        return NAN;
    const int64_t last = profiles->source->columns - 1;
    double mass = 0, moment = 0, peak = 0;
    for (int64_t i = 0; i <= last; i++) {
        const double own = means[i] - (means[0] + means[last]) / 2.0;
        mass += own, moment += own * (double)i, peak = fmax(peak, own);
    }
    return fmaxf(fabsf(means[0]), fabsf(means[last])) < AIR_SHARE * peak ? moment / mass : NAN;
}

void profiles_free(struct profiles *profiles) {
    for (int64_t i = 0; profiles->known && i < profiles->source->stacks[STACK_PROJECTIONS].frames; i++)
        free(profiles->known[i]);
    free((void *)profiles->known);
    free(profiles->planes);
    free(profiles->stored);
}
