#include "gpu/slab.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool slab_init(struct slab *slab, struct error *error) {
    memset(slab, 0, sizeof *slab);
    return views_init(&slab->views) || fail(error, STATUS_NO_MEMORY, "no memory for a slab's views");
}

void slab_destroy(struct slab *slab) {
    views_destroy(&slab->views);
    free(slab->calibration);
}

static void find_views(struct slab *slab) {
    const struct settings *settings = &slab->recipe.settings;
    const double sense = settings->rotation == ROTATION_CCW ? -1 : 1;
    views_clear(&slab->views);
    for (int64_t word = settings->frames.first / 64; word * 64 < settings->frames.end; word++) {
        uint64_t in_every_row = ~UINT64_C(0);
        for (int64_t row = slab->rows.first; row < slab->rows.end; row++)
            in_every_row &= stack_row_bits(&slab->stacks[STACK_PROJECTIONS], row)[word];
        const int64_t end = min64(word * 64 + 64, settings->frames.end);
        for (int64_t frame = max64(word * 64, settings->frames.first); frame < end; frame++)
            if (bit_is_set(&in_every_row, frame % 64))
                views_add(&slab->views, (int)(frame - settings->frames.first),
                          sense * slab->angles_rad[frame]);
    }
    views_weigh(&slab->views, settings->weighting == WEIGHTING_OFFSET ? 2 * M_PI : M_PI);
}

/* The mean of each column's good pixels, or NaN. False if none of the row's frames arrived. */
static bool average_row(const struct stack_data *stack, int64_t row, const struct scan_shape *scan,
                        float *restrict mean) {
    enum { STRETCH = 512 };
    const float no_data = (float)scan->no_data;
    bool any = false;
    for (int64_t first = 0; first < scan->columns; first += STRETCH) {
        const int64_t width = min64(STRETCH, scan->columns - first);
        double sum[STRETCH] = {0};
        float count[STRETCH] = {0};
        for (int64_t frame = 0; frame < stack->frames; frame++) {
            if (!bit_is_set(stack_row_bits(stack, row), frame))
                continue;
            any = true;
            const float *line = (const float *)stack_line(stack, row, frame) + first;
            for (int64_t k = 0; k < width; k++) {
                const bool good = (fabsf(line[k]) < INFINITY) & (line[k] != no_data);
                sum[k] += good ? line[k] : 0;
                count[k] += good ? 1 : 0;
            }
        }
        for (int64_t k = 0; k < width; k++)
            mean[first + k] = (float)(sum[k] / count[k]);
    }
    return any;
}

static bool calibrate_row(const struct slab *slab, int64_t row, float *dark, float *gain,
                          struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const float white = recipe->settings.values == VALUES_COUNTS ? (float)recipe->settings.white : 1;
    for (int64_t k = 0; k < recipe->scan.columns; k++) {
        dark[k] = 0;
        gain[k] = white;
    }
    for (int stack = STACK_FLATS; stack <= STACK_DARKS && slab->views.count > 0; stack++)
        if (recipe_uses_stack(recipe, stack) &&
            !average_row(&slab->stacks[stack], row, &recipe->scan, stack == STACK_FLATS ? gain : dark))
            return fail(error, STATUS_STATE, "the scan ended with none of its %s for row %" PRId64,
                        stack_names[stack], row);
    for (int64_t k = 0; k < recipe->scan.columns; k++)
        gain[k] = gain[k] > dark[k] ? 1 / (gain[k] - dark[k]) : NAN;
    return true;
}

bool slab_prepare(struct slab *slab, struct range rows, struct error *error) {
    slab->rows = rows;
    memset(slab->repaired, 0, sizeof slab->repaired);
    find_views(slab);
    slab->dark = slab->gain = NULL;
    if (slab->recipe.settings.values == VALUES_ATTENUATION)
        return true;

    const int64_t columns = slab->recipe.scan.columns, floats = 2 * range_count(rows) * columns;
    if (floats > slab->calibration_floats) {
        free(slab->calibration);
        slab->calibration = malloc((size_t)floats * sizeof(float));
        slab->calibration_floats = slab->calibration ? floats : 0;
        if (!slab->calibration)
            return fail(error, STATUS_NO_MEMORY, "no memory for the mean flat and dark");
    }
    slab->dark = slab->calibration;
    slab->gain = slab->calibration + floats / 2;
    for (int64_t i = 0; i < range_count(rows); i++)
        if (!calibrate_row(slab, rows.first + i, slab->dark + i * columns, slab->gain + i * columns, error))
            return false;
    return true;
}

struct raw_line slab_line(const struct slab *slab, int64_t row, int view) {
    const struct scan_shape *scan = &slab->recipe.scan;
    const int64_t frame = slab->recipe.settings.frames.first + slab->views.list[view].frame;
    const int64_t at = (row - slab->rows.first) * scan->columns;
    return (struct raw_line){.pixels = stack_line(&slab->stacks[STACK_PROJECTIONS], row, frame),
                             .dark = slab->dark ? slab->dark + at : NULL,
                             .gain = slab->gain ? slab->gain + at : NULL,
                             .type = scan->pixel_type,
                             .columns = (int)scan->columns,
                             .no_data = (float)scan->no_data};
}

double slab_output_scale(const struct slab *slab) {
    return slab->views.weight_rad * slab->recipe.unit_scale;
}
