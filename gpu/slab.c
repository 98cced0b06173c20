#include "gpu/slab.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/walk.h"
#include "proto/plan/flats.h"
#include "proto/plan/flip.h"
#include "proto/plan/frame_list.h"
#include "proto/plan/helix.h"
#include "proto/plan/poses.h"

bool slab_init(struct slab *slab, struct error *error) {
    memset(slab, 0, sizeof *slab);
    slab->view_shifts = calloc(MAX_JOB_FRAMES, sizeof *slab->view_shifts);
    slab->sights = calloc(MAX_JOB_FRAMES, sizeof *slab->sights);
    slab->fans = calloc(MAX_JOB_FRAMES, sizeof *slab->fans);
    return (views_init(&slab->views) && slab->view_shifts && slab->sights && slab->fans) ||
           fail(error, STATUS_NO_MEMORY, "no memory for a slab's views");
}

void slab_destroy(struct slab *slab) {
    views_destroy(&slab->views);
    free(slab->view_shifts);
    free(slab->sights);
    free(slab->fans);
    free(slab->calibration);
}

double slab_angle(const struct slab *slab, int64_t frame) {
    return helix_angle(&slab->recipe, slab->angles_rad[frame], frame);
}

static float shift_at(const double *shifts, int64_t frame) {
    return shifts ? (float)fmin(MAX_ROWS, fmax(-MAX_ROWS, shifts[frame])) : 0;
}

struct view_shift slab_shift(const struct slab *slab, int64_t frame) {
    return (struct view_shift){shift_at(slab->shifts, frame), shift_at(slab->row_shifts, frame)};
}

struct sight slab_sight(const struct slab *slab, int64_t frame, double angle_rad) {
    return geometry_of(&slab->recipe)
        ->sight(&slab->recipe, slab->poses ? slab->poses + POSE_NUMBERS * frame : NULL, angle_rad);
}

static void find_views(struct slab *slab) {
    const struct settings *settings = &slab->recipe.settings;

    uint64_t excluded[MAX_JOB_FRAMES / 64 + 1] = {0};
    frame_list_mark(settings->exclude_frames, settings->frames, excluded);
    views_clear(&slab->views);
    for (int64_t word = settings->frames.first / 64; word * 64 < settings->frames.end; word++) {
        uint64_t in_every_row = ~UINT64_C(0);
        for (int64_t row = slab->rows.first; row < slab->rows.end; row++)
            in_every_row &= stack_row_bits(&slab->stacks[STACK_PROJECTIONS], row)[word];
        const int64_t end = min64(word * 64 + 64, settings->frames.end);
        for (int64_t frame = max64(word * 64, settings->frames.first); frame < end; frame++)
            if (bit_is_set(&in_every_row, frame % 64) &&
                !bit_is_set(excluded, frame - settings->frames.first))
                views_add(&slab->views, (int)(frame - settings->frames.first),
                          slab->recipe.projected_views ? 0 : slab_angle(slab, frame));
    }
    if (slab->recipe.corrections.compares_views && !recipe_is_helical(&slab->recipe))
        views_put_in_order(&slab->views);
    views_weigh(&slab->views, recipe_period_rad(&slab->recipe));
    if (settings->weighting == WEIGHTING_PARKER) { /* which expects the rest of the turn to be missing */
        const double unexpected = slab->views.wedge_rad - (M_PI - 2 * slab->recipe.cone.spare_rad);
        slab->views.wedge_rad = unexpected > slab->views.weight_rad ? unexpected : 0;
    }
}

static void place_views(struct slab *slab) {
    slab->corrects = slab->recipe.corrections.applied;
    for (int i = 0; i < slab->views.count; i++) {
        const int64_t frame = slab->recipe.settings.frames.first + slab->views.list[i].frame;
        slab->view_shifts[i] = slab_shift(slab, frame);
        slab->corrects |= slab->view_shifts[i].columns != 0;
        if (geometry_of(&slab->recipe)->sight)
            slab->sights[i] = slab_sight(slab, frame, slab->views.list[i].angle_rad);
    }
}

void slab_take_all_views(struct slab *slab, int count) {
    views_clear(&slab->views);
    for (int i = 0; i < count; i++) {
        views_add(&slab->views, i, slab->poses ? 0 : slab_angle(slab, i));
        if (geometry_of(&slab->recipe)->sight)
            slab->sights[i] = slab_sight(slab, i, slab->views.list[i].angle_rad);
    }
}

/* False if none of the frames arrived. */
static bool average_row(const struct stack_data *stack, int64_t row, struct range frames,
                        const struct scan_shape *scan, float zinger_ratio, float *restrict mean) {
    const float no_data = (float)scan->no_data;
    /* As from a feed, whose live views wait for this at each new scan. */
    if (range_count(frames) == 1 && bit_is_set(stack_row_bits(stack, row), frames.first)) {
        const float *line = (const float *)stack_line(stack, row, frames.first);
        for (int64_t k = 0; k < scan->columns; k++)
            mean[k] = flats_is_good(line[k], no_data) ? line[k] : NAN;
        return true;
    }
    bool any = false;
    for (int64_t first = 0; first < scan->columns; first += FLATS_STRETCH) {
        const int64_t width = min64(FLATS_STRETCH, scan->columns - first);
        struct flat_sums sums = {0};
        for (int64_t frame = frames.first; frame < frames.end; frame++)
            if (bit_is_set(stack_row_bits(stack, row), frame)) {
                flats_add(&sums, (const float *)stack_line(stack, row, frame) + first, PIXEL_FLOAT32, width,
                          no_data);
                any = true;
            }
        flats_mean(&sums, width, zinger_ratio, mean + first);
    }
    return any;
}

/* Leaves the mean of the flats before the scan in `early` and of those after it in `late`, which is NULL if
 * there is one series. A series that never arrived is replaced by the other. */
static bool average_flats(const struct slab *slab, int64_t row, float *early, float *late) {
    const struct recipe *recipe = &slab->recipe;
    const struct stack_data *flats = &slab->stacks[STACK_FLATS];
    const float ratio = recipe->corrections.zinger_ratio;
    const int64_t split = late ? recipe->settings.flats_before : flats->frames;
    const bool before = average_row(flats, row, (struct range){0, split}, &recipe->scan, ratio, early);
    const bool after =
        late && average_row(flats, row, (struct range){split, flats->frames}, &recipe->scan, ratio, late);
    if (late && before != after)
        memcpy(before ? late : early, before ? early : late, (size_t)recipe->scan.columns * sizeof *late);
    return before || after;
}

static bool calibrate_row(const struct slab *slab, int64_t row, struct error *error) {
    const struct recipe *recipe = &slab->recipe;
    const int64_t columns = recipe->scan.columns, at = (row - slab->rows.first) * columns;
    float *dark = slab->dark + at, *gain = slab->gain + at, *drift = slab->drift ? slab->drift + at : NULL;
    const float white = recipe->settings.values == VALUES_COUNTS ? (float)recipe->settings.white : 1;
    for (int64_t k = 0; k < columns; k++) {
        dark[k] = 0;
        gain[k] = white;
    }
    const struct stack_data *darks = &slab->stacks[STACK_DARKS];
    const bool has_flats = !recipe_uses_stack(recipe, STACK_FLATS) || average_flats(slab, row, gain, drift);
    if (!has_flats || (recipe_uses_stack(recipe, STACK_DARKS) &&
                       !average_row(darks, row, (struct range){0, darks->frames}, &recipe->scan, 0, dark)))
        return fail(error, STATUS_STATE, "the scan ended with none of its %s for row %" PRId64,
                    stack_names[has_flats ? STACK_DARKS : STACK_FLATS], row);
    for (int64_t k = 0; k < columns; k++)
        gain[k] = gain[k] > dark[k] ? 1 / (gain[k] - dark[k]) : NAN;
    for (int64_t k = 0; drift && k < columns; k++)
        drift[k] = drift[k] > dark[k] ? (drift[k] - dark[k]) * gain[k] - 1 : NAN;
    return true;
}

int64_t slab_row_calibration(const struct recipe *recipe) {
    return recipe->scan.columns * (APPLIES(recipe->corrections, CORRECTION_FLAT_DRIFT) ? 3 : 2);
}

static int64_t next_serial(void) {
    static _Thread_local int64_t last;
    return ++last;
}

bool slab_prepare(struct slab *slab, struct range rows, struct error *error) {
    slab->serial = next_serial();
    slab->rows = rows;
    memset(slab->repaired, 0, sizeof slab->repaired);
    if (recipe_is_helical(&slab->recipe) && range_count(slab->slices) > 0)
        recipe_narrow(&slab->recipe,
                      helix_frames_for(&slab->recipe, slab->angles_rad,
                                       slab->recipe.domain.is_whole ? slab->recipe.slices : slab->slices));
    find_views(slab);
    place_views(slab);
    if (slab->recipe.projected_views && slab->views.count < slab->recipe.scan.frames)
        return fail(error, STATUS_STATE,
                    "the volume ended without all the lines of slices %" PRId64 ":%" PRId64, rows.first,
                    rows.end);
    return slab->views.count == 0 || slab_calibrate(slab, error);
}

bool slab_calibrate(struct slab *slab, struct error *error) {
    const struct range rows = slab->rows;
    slab->dark = slab->gain = slab->drift = NULL;
    if (slab->recipe.settings.values == VALUES_ATTENUATION)
        return true;

    const int64_t floats = range_count(rows) * slab_row_calibration(&slab->recipe);
    if (!slab->calibration || floats > slab->calibration_floats) {
        free(slab->calibration);
        slab->calibration = malloc((size_t)floats * sizeof(float));
        slab->calibration_floats = slab->calibration ? floats : 0;
        if (!slab->calibration)
            return fail(error, STATUS_NO_MEMORY, "no memory for the mean flat and dark");
    }
    const int64_t each = range_count(rows) * slab->recipe.scan.columns;
    slab->dark = slab->calibration;
    slab->gain = slab->dark + each;
    slab->drift = APPLIES(slab->recipe.corrections, CORRECTION_FLAT_DRIFT) ? slab->gain + each : NULL;
    for (int64_t row = rows.first; row < rows.end; row++)
        if (!calibrate_row(slab, row, error))
            return false;
    return true;
}

struct slab slab_part(const struct slab *slab, struct range sinograms) {
    struct slab part = *slab;
    part.slices = (struct range){sinograms.first, min64(sinograms.end, sinograms.first + MAX_SLAB_SLICES)};
    part.serial = next_serial();
    return part;
}

/* A sinogram goes to the first slice that needs it. A helix's slabs each count those of their own frames. */
void slab_count_repairs(struct slab *slab, int64_t sinogram, int64_t repaired) {
    const struct recipe *recipe = &slab->recipe;
    int64_t slice = max64(recipe->slices.first, slab->slices.first - !recipe_is_helical(recipe));
    while (repaired > 0 && slice + 1 < slab->slices.end &&
           recipe_sinograms_for(recipe, (struct range){slice, slice + 1}).end <= sinogram)
        slice++;
    if (slice >= slab->slices.first)
        slab->repaired[slice - slab->slices.first] += repaired;
}

struct raw_rows slab_raw_rows(const struct slab *slab) {
    const struct scan_shape *scan = &slab->recipe.scan;
    const struct settings *settings = &slab->recipe.settings;
    const struct stack_data *stack = &slab->stacks[STACK_PROJECTIONS];
    const float frame_time = 1 / (float)max64(scan->frames - 1, 1);
    return (struct raw_rows){.pixels = stack_line(stack, 0, settings->frames.first),
                             .places = (int)stack->window_rows,
                             .row_bytes = stack_row_bytes(stack),
                             .dark = slab->dark,
                             .gain = slab->gain,
                             .drift = slab->drift,
                             .first_row = (int)slab->rows.first,
                             .type = scan->pixel_type,
                             .pixel_bytes = (int)pixel_bytes(scan->pixel_type),
                             .scan_columns = (int)scan->columns,
                             .first_column = (int)settings->columns.first,
                             .columns = (int)range_count(settings->columns),
                             .no_data = (float)scan->no_data,
                             .first_time = (float)settings->frames.first * frame_time,
                             .frame_time = frame_time};
}

struct raw_line slab_line(const struct slab *slab, int64_t row, int view) {
    const struct raw_rows raw = slab_raw_rows(slab);
    return raw_line_at(&raw, (int)row, slab->views.list[view].frame);
}

int64_t slab_mask_place(const struct slab *slab, int64_t slice) {
    const struct recipe *recipe = &slab->recipe;
    return flip_slice(recipe, slice) - flip_slices(recipe, recipe->slices).first;
}

const uint8_t *slab_mask(const struct slab *slab, int64_t slice) {
    return slab->mask.pixels ? (const uint8_t *)stack_line(&slab->mask, slab_mask_place(slab, slice), 0)
                             : NULL;
}

void slab_undo_flip(const struct slab *slab) {
    const struct recipe *recipe = &slab->recipe;
    if (!flip_turns_slices_over(recipe))
        return;
    static char kept[MAX_SLICE_WIDTH * sizeof(float)];
    const size_t bytes = (size_t)(recipe_slice_bytes(recipe) / recipe->grid.height);
    for (int64_t i = 0; i < range_count(slab->slices); i++)
        for (char *top = slab->out[i], *bottom = top + recipe_slice_bytes(recipe) - bytes; top < bottom;
             top += bytes, bottom -= bytes) {
            memcpy(kept, top, bytes);
            memcpy(top, bottom, bytes);
            memcpy(bottom, kept, bytes);
        }
}

double slab_output_scale(const struct slab *slab) {
    return slab->views.weight_rad * recipe_output_scale(&slab->recipe);
}
