/* The lists in which a scan's files say how the sample has moved. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/motion_files.h"
#include "client/formats/source_parts.h"

#define COLUMNS (1U << WAY_COLUMNS)
#define ROWS (1U << WAY_ROWS)

/* Takes over the numbers, and keeps them if they say anything. */
static void add(struct source *source, struct movement movement, struct numbers *numbers, bool is_sound) {
    double low = movement.kind == MOVEMENT_SHIFT ? 0 : INFINITY,
           high = movement.kind == MOVEMENT_SHIFT ? 0 : -INFINITY;
    for (int64_t i = 0; numbers->values && i < numbers->count; i++) {
        low = fmin(low, numbers->values[i]);
        high = fmax(high, numbers->values[i]);
    }
    movement.travel = high - low;
    movement.values = is_sound && high > low ? numbers->values : NULL;
    memcpy(movement.units, numbers->units, sizeof movement.units);
    if (!movement.values)
        free(numbers->values);
    if (high > low)
        source->movements[source->movement_count++] = movement;
}

static struct movement movement_of(const char *name, int kind, unsigned ways) {
    struct movement movement = {.kind = kind, .ways = ways};
    snprintf(movement.name, sizeof movement.name, "%.255s", name);
    return movement;
}

/* The file speaks of the frames as it stores them, but shifts count after --transpose. */
static bool add_shifts(struct opening *opening, const struct place *place, unsigned way,
                       struct error *error) {
    struct source *source = opening->source;
    if (!place->file[0] || source->stated_ways & way)
        return true;
    struct numbers shifts;
    bool ok = shifts_read(&shifts, place, &source->findings, error);
    shifts.width = 1;
    ok = ok && source_keep_projections(opening, place, "shifts", &shifts, error);
    struct movement movement =
        movement_of(place->object, MOVEMENT_SHIFT, source->is_transposed ? COLUMNS | ROWS : way);
    movement.is_rightward = way == COLUMNS;
    add(source, movement, &shifts, ok);
    return ok;
}

/* The sample leaves the beam for flats, so only the projections count. */
static void add_translation(struct opening *opening, const struct place *place, unsigned ways) {
    struct numbers numbers = {0};
    struct error ignored;
    bool ok = place->file[0] && source_read_numbers(opening->source, place, &numbers, &ignored);
    numbers.width = 1;
    ok = ok && source_keep_projections(opening, place, "places", &numbers, &ignored);
    struct movement movement = movement_of(place->object, MOVEMENT_STAGE, ways);
    movement.unit_m = units_in_metres(numbers.units);
    add(opening->source, movement, &numbers, ok);
}

static bool add_pitch(struct source *source, double pitch_mm, struct error *error) {
    const int64_t count = source->stacks[STACK_PROJECTIONS].frames;
    struct numbers heights = {calloc((size_t)count, sizeof(double)), count, .units = "mm"};
    if (!heights.values)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t i = 1; i < count; i++)
        heights.values[i] =
            heights.values[i - 1] +
            pitch_mm * remainder((source->angles_rad[i] - source->angles_rad[i - 1]) / (2 * M_PI), 1);
    struct movement movement = movement_of("Pitch", MOVEMENT_PITCH, ROWS);
    movement.unit_m = 1e-3;
    add(source, movement, &heights, true);
    return true;
}

/* From half of it before the centre to half of it beyond. */
static bool add_drift(struct source *source, double columns, struct error *error) {
    const int64_t count = source->stacks[STACK_PROJECTIONS].frames;
    if (scanner_is_slight(columns) || source->stated_ways & COLUMNS || source->poses)
        return true;
    source->shifts_columns = calloc((size_t)count, sizeof(double));
    for (int64_t i = 0; source->shifts_columns && i < count; i++)
        source->shifts_columns[i] = columns * ((double)i / (double)max64(1, count - 1) - 0.5);
    return source->shifts_columns || fail(error, STATUS_NO_MEMORY, "out of memory");
}

bool source_find_movements(struct opening *opening, struct error *error) {
    /* NeXus has x across the beam and y up. ESRF's older files have y across and z up. */
    static const unsigned ways[] = {COLUMNS, COLUMNS | ROWS, ROWS};
    const struct layout *layout = &opening->layout;
    const struct scanner *scanner = &opening->scanner;
    if (scanner->path[0])
        return add_drift(opening->source, scanner->drift_columns, error) &&
               (scanner->pitch_mm == 0 || add_pitch(opening->source, scanner->pitch_mm, error));
    for (size_t i = 0; i < COUNT_OF(layout->translations); i++)
        add_translation(opening, &layout->translations[i], ways[i]);
    if (!add_shifts(opening, &layout->shifts, COLUMNS, error))
        return false;
    add_shifts(opening, &layout->row_shifts, ROWS, &(struct error){0}); /* a warning tells of it */
    return true;
}
