/* Chooses ring removal for a scan. A stripe is a step from one column to the next that most views have, and a
 * step back soon after. The sample's own edges move, and one that is concentric with the axis has no step
 * back.
 */
#include <stdlib.h>

#include "proto/look/parts.h"

#define WIDEST_STRIPE 40
#define TREND_REACH 3
/* A step must be this many times its noise, and this share of the sample's attenuation. */
#define SIGNIFICANCE 5
#define LEAST_SHARE 0.004F
/* The median is for stripes up to this width, and must take this share of their strength. */
#define NARROW_STRIPE 4
#define NARROW_SHARE 0.5F
/* An attenuation. Such a stripe is more than an uneven gain. */
#define STRONG_STRIPE 0.03F

struct stripe_search {
    const struct looking *looking;
    int columns, frames;
    float *flat, *dark, *trend, *steps;         /* for each column */
    float strength[WIDEST_STRIPE + 1], tallest; /* the first by width */
};

static void mean_line(const struct stripe_search *search, int index, int row, float fallback, float *mean) {
    const struct looking *looking = search->looking;
    const struct glimpse_part *part = &looking->glimpse->parts[index];
    const int stack = index == GLIMPSE_FINE_FLATS ? STACK_FLATS : STACK_DARKS;
    for (int k = 0; k < search->columns; k++) {
        int count = 0;
        for (int i = 0; i < part->frames.count; i++)
            if (!looking->out[stack][stride_at(part->frames, i)])
                looking->series[0][count++] = glimpse_line(looking->glimpse, index, i, row)[k];
        mean[k] = count ? mean_of(looking->series[0], count) : fallback;
    }
}

/* In place. Returns the greatest attenuation that is not an outlier. */
static float take_logarithm(const struct stripe_search *search, int row) {
    const struct looking *looking = search->looking;
    const struct glimpse *glimpse = looking->glimpse;
    const struct stride frames = glimpse->parts[GLIMPSE_FINE].frames;
    const bool counts = glimpse->settings.values == VALUES_COUNTS;
    mean_line(search, GLIMPSE_FINE_FLATS, row, counts ? (float)glimpse->settings.white : 1, search->flat);
    mean_line(search, GLIMPSE_FINE_DARKS, row, 0, search->dark);
    for (int i = 0; i < search->frames; i++) {
        float *line = glimpse_line(glimpse, GLIMPSE_FINE, i, row);
        const bool is_out =
            looking->out[STACK_PROJECTIONS][stride_at(frames, i) - glimpse->settings.frames.first];
        for (int k = 0; k < search->columns; k++) {
            /* Pixels without light are repaired anyway. */
            const float value = looking->has_light
                                    ? -logf((line[k] - search->dark[k]) / (search->flat[k] - search->dark[k]))
                                    : line[k];
            line[k] = is_out || !isfinite(value) ? NAN : value;
        }
        looking->series[0][i] = quantile(looking, line, search->columns, 0.95);
    }
    return quantile(looking, looking->series[0], search->frames, 0.5);
}

/* Leaves 0 where there is none to speak of. */
static void find_steps(const struct stripe_search *search, int row, float least) {
    const struct looking *looking = search->looking;
    const int count = search->columns - 1;
    float *changes = looking->series[0];
    for (int k = 0; k < count; k++) {
        for (int i = 0; i < search->frames; i++) {
            const float *line = glimpse_line(looking->glimpse, GLIMPSE_FINE, i, row);
            changes[i] = line[k + 1] - line[k];
        }
        search->trend[k] = quantile(looking, changes, search->frames, 0.5);
        /* The standard error of a median is 0.93 of the spread between the quartiles, over the root. */
        const float spread = quantile(looking, changes, search->frames, 0.75) -
                             quantile(looking, changes, search->frames, 0.25);
        search->steps[k] = fmaxf(least, SIGNIFICANCE * 0.93F * spread / sqrtf((float)search->frames));
    }
    for (int k = 0; k < count; k++) {
        const int reach = (int)min64(TREND_REACH, min64(k, count - 1 - k));
        const float step =
            search->trend[k] - quantile(looking, search->trend + k - reach, 2 * reach + 1, 0.5);
        search->steps[k] = fabsf(step) > search->steps[k] ? step : 0;
    }
}

static void pair_steps(struct stripe_search *search) {
    float *steps = search->steps;
    /* A sample's two edges are further apart. */
    const int widest = (int)clamp64(search->columns / 16, 2, WIDEST_STRIPE);
    for (int width = 1; width <= widest; width++)
        for (int k = 0; k + width < search->columns - 1; k++) {
            const float out = fabsf(steps[k]), back = fabsf(steps[k + width]), height = fminf(out, back);
            /* Among many faint stripes, steps that are far apart pair up by chance. */
            const bool is_pair = width <= NARROW_STRIPE
                                     ? 3 * height > fmaxf(out, back)
                                     : 1.5F * height > fmaxf(out, back) && height > STRONG_STRIPE;
            if (!(steps[k] * steps[k + width] < 0) || !is_pair)
                continue;
            search->strength[width] += height * height;
            search->tallest = fmaxf(search->tallest, height);
            steps[k] = steps[k + width] = 0;
        }
}

/* A median takes out what fills under half of it. */
static int window_for(const struct stripe_search *search, int width) {
    return 2 * (int)divide_up(width, search->looking->glimpse->settings.bin) + 3;
}

static void choose(const struct stripe_search *search, struct look *look) {
    float narrow = 0, taken = search->strength[1];
    int usual = 1, widest = 0;
    for (int width = 1; width <= WIDEST_STRIPE; width++) {
        narrow += width <= NARROW_STRIPE ? search->strength[width] : 0;
        widest = search->strength[width] > 0 ? width : widest;
    }
    while (taken < NARROW_SHARE * narrow)
        taken += search->strength[++usual];
    look->rings = widest == 0                                         ? STRIPES_NONE
                  : search->tallest > STRONG_STRIPE || widest > usual ? STRIPES_VO
                                                                      : STRIPES_SORTING;
    look->rings_size = window_for(search, usual);
    look->rings_large_size = (int)max64(2 * look->rings_size + 1, window_for(search, widest));
}

bool judge_stripes(struct looking *looking, struct error *error) {
    const struct glimpse_part *part = &looking->glimpse->parts[GLIMPSE_FINE];
    if (part->frames.count < LEAST_FRAMES)
        return true;
    const size_t columns = (size_t)part->bins;
    float *lines = calloc(4 * columns, sizeof *lines);
    if (!lines)
        return fail(error, STATUS_NO_MEMORY, "no memory to look at the scan");
    struct stripe_search search = {looking,
                                   part->bins,
                                   (int)part->frames.count,
                                   lines,
                                   lines + columns,
                                   lines + 2 * columns,
                                   lines + 3 * columns,
                                   {0},
                                   0};
    for (int row = 0; row < part->rows.count; row++) {
        find_steps(&search, row, LEAST_SHARE * fabsf(take_logarithm(&search, row)));
        pair_steps(&search);
    }
    choose(&search, looking->look);
    free(lines);
    return true;
}
