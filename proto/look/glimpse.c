#include "proto/look/glimpse.h"

#include <stdlib.h>

#include "proto/plan/flats.h"
#include "proto/plan/flip.h"

#define LEAST_PICTURE_ROWS 16
#define FINE_ROWS 7
#define FINE_FRAMES 256

/* Evenly spread, about the middle. */
static struct stride spread(struct range range, int64_t most) {
    const int64_t count = min64(most, range_count(range)), step = count > 0 ? range_count(range) / count : 1;
    return (struct stride){range.first + (range_count(range) - (count - 1) * step) / 2, step, count};
}

/* From end to end. */
static struct stride thin_out(struct stride all, int64_t most) {
    const int64_t step = max64(1, divide_up(all.count, max64(1, most)));
    return (struct stride){all.first, step, most > 0 ? divide_up(all.count, step) : 0};
}

struct stride glimpse_rows(struct range rows) {
    return spread(rows, GLIMPSE_ROWS);
}

bool glimpse_init(struct glimpse *glimpse, const struct recipe *recipe, struct range rows,
                  struct error *error) {
    const struct scan_shape *scan = &recipe->scan;
    const struct range frames = recipe->settings.frames;
    const struct stride few = glimpse_rows(rows);
    const int columns = (int)range_count(recipe->settings.columns), bins = (int)min64(GLIMPSE_BINS, columns);
    const bool has_pictures = range_count(rows) == scan->rows && scan->rows >= LEAST_PICTURE_ROWS &&
                              range_count(frames) > PICTURE_FRAMES;

    const bool is_steady = !recipe->path.has_poses && recipe->settings.align == ALIGN_NONE &&
                           recipe->corrections.turn.largest_shift == 0;
    const bool is_upright = is_steady && !(FOR_FREE >> recipe->geometry & 1);
    *glimpse = (struct glimpse){
        .settings = recipe->settings,
        .no_data = (float)scan->no_data,
        .scan_frames = scan->frames,
        .sense = view_sense(recipe),
        .is_upright = is_upright,
        .is_level = is_upright && recipe->settings.detector_roll == 0,
        .repeats = is_steady && !recipe_is_helical(recipe),
        .parts =
            {{STACK_PROJECTIONS, {frames.first, 1, range_count(frames)}, few, bins, NULL},
             {STACK_FLATS, {0, 1, recipe_uses_stack(recipe, STACK_FLATS) ? scan->flats : 0}, few, bins, NULL},
             {STACK_DARKS, {0, 1, recipe_uses_stack(recipe, STACK_DARKS) ? scan->darks : 0}, few, bins, NULL},
             {STACK_PROJECTIONS,
              {frames.first, max64(1, range_count(frames) / 4), has_pictures ? PICTURE_FRAMES : 0},
              spread(rows, min64(PICTURE_ROWS, scan->rows)),
              bins,
              NULL}},
        .angles_rad = calloc((size_t)range_count(frames), sizeof(double))};
    for (int stack = 0; stack < STACK_COUNT; stack++)
        glimpse->parts[GLIMPSE_FINE + stack] = (struct glimpse_part){
            stack,
            thin_out(glimpse->parts[stack].frames, recipe->settings.rings == STRIPES_AUTO ? FINE_FRAMES : 0),
            spread(rows, FINE_ROWS), columns, NULL};
    bool ok = glimpse->angles_rad;
    for (struct glimpse_part *part = glimpse->parts; ok && part < glimpse->parts + GLIMPSE_PARTS; part++) {
        const int64_t count = part->frames.count * part->rows.count * part->bins;
        ok = (part->lines = malloc((size_t)(count + 1) * sizeof(float)));
        for (int64_t i = 0; ok && i < count; i++)
            part->lines[i] = NAN;
    }
    return ok || fail(error, STATUS_NO_MEMORY, "no memory to look at the scan");
}

void glimpse_free(struct glimpse *glimpse) {
    for (int i = 0; i < GLIMPSE_PARTS; i++)
        free(glimpse->parts[i].lines);
    free(glimpse->angles_rad);
}

/* The usual case, in whole numbers, which the compiler can add side by side. */
static float mean_of_counts(const char *pixels, int64_t count) {
    typedef uint16_t __attribute__((aligned(1))) loose_uint16;
    uint32_t sum = 0;
    for (int64_t k = 0; k < count; k++)
        sum += ((const loose_uint16 *)pixels)[k];
    return (float)sum / (float)count;
}

static float mean_of_good(const char *pixels, int type, int64_t count, float no_data) {
    float values[MAX_COLUMNS / GLIMPSE_BINS], sum = 0, good = 0;
    pixels_to_float(values, pixels, type, count);
    for (int64_t k = 0; k < count; k++)
        if (flats_is_good(values[k], no_data)) {
            sum += values[k];
            good++;
        }
    return good > 0 && isfinite(sum) ? sum / good : NAN;
}

void glimpse_add(const struct glimpse *glimpse, int part, int64_t frame, int64_t row, const void *pixels,
                 int type) {
    const struct range columns = glimpse->settings.columns;
    float *line = glimpse_line(glimpse, part, frame, row);
    const int bins = glimpse->parts[part].bins;
    const bool is_plain = type == PIXEL_UINT16 && isnan(glimpse->no_data);
    for (int64_t bin = 0, first = 0, end; bin < bins; bin++, first = end) {
        end = bins == GLIMPSE_BINS ? range_count(columns) * (bin + 1) / GLIMPSE_BINS : bin + 1;
        const char *at = (const char *)pixels + (columns.first + first) * pixel_bytes(type);
        line[bin] = is_plain ? mean_of_counts(at, end - first)
                             : mean_of_good(at, type, end - first, glimpse->no_data);
    }
}
