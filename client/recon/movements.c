#include "client/recon/movements.h"

#include <math.h>
#include <stdlib.h>

#include "client/recon/direction.h"

/* A steady rise over more than a turn is a helix if it comes to this share of the rows. */
#define HELIX_SHARE 0.2
#define LARGEST_WOBBLE_SHARE 0.125
/* Encoders jitter. A stage must move by a pixel, and leave its helix by this much of one. */
#define LEAST_WOBBLE 0.25

struct work {
    struct source *source;
    const struct settings *settings;
    json_t *values;
    struct profiles profiles;
    int64_t count;
    double *turns, *moves; /* each projection's angle, counted on; and the movement at hand, in pixels */
    unsigned taken;        /* the ways that a movement has been found for */
    bool is_helix;
};

/* At the axis, in metres. */
static double pixel_of(const struct settings *settings, int way) {
    const double side =
        way == WAY_ROWS && !isnan(settings->pixel_height) ? settings->pixel_height : settings->pixel_size;
    return side * (settings->beam == BEAM_CONE ? settings->source_axis / settings->source_detector : 1);
}

static double mean_of(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

/* For each of the movement's units. NaN if that is not known. */
static double pixels_of(const struct work *work, const struct movement *movement, int way) {
    return movement->kind == MOVEMENT_SHIFT ? 1 : movement->unit_m / pixel_of(work->settings, way);
}

/* A stage's zero lies anywhere. */
static bool take_moves(struct work *work, const struct movement *movement, int way) {
    const double pixels = pixels_of(work, movement, way);
    if (!movement->values || !(movement->ways & 1U << way) || work->taken & 1U << way || isnan(pixels))
        return false;
    const double zero = movement->kind == MOVEMENT_SHIFT ? 0 : mean_of(movement->values, work->count);
    for (int64_t i = 0; i < work->count; i++)
        work->moves[i] = pixels * (movement->values[i] - zero);
    return true;
}

/* The line that fits the moves best. */
struct rise {
    double level, per_turn, wobble;
    bool is_helix;
};

static struct rise fit_rise(const struct work *work, const struct movement *movement) {
    struct rise rise = {.level = mean_of(work->moves, work->count)};
    double product = 0, square = 0;
    for (int64_t i = 0; i < work->count; i++)
        product += work->turns[i] * work->moves[i], square += work->turns[i] * work->turns[i];
    rise.per_turn = square > 0 ? product / square : 0;
    for (int64_t i = 0; i < work->count; i++)
        rise.wobble = fmax(rise.wobble, fabs(work->moves[i] - rise.level - rise.per_turn * work->turns[i]));
    const double turns = fabs(work->turns[work->count - 1] - work->turns[0]),
                 rows = (double)work->source->rows;
    rise.is_helix =
        movement->kind == MOVEMENT_PITCH || work->settings->helix_pitch != 0 ||
        (turns > 1 && fabs(rise.per_turn) * turns > HELIX_SHARE * rows &&
         rise.wobble < 1 + LARGEST_WOBBLE_SHARE * rows && !isnan(pixel_of(work->settings, WAY_ROWS)));
    return rise;
}

static bool add_shifts(struct work *work, int way, double sign, struct error *error) {
    struct source *source = work->source;
    double **lists[] = {[WAY_COLUMNS] = &source->shifts_columns, [WAY_ROWS] = &source->shifts_rows};
    if (source->stated_ways & 1U << way)
        return true;
    for (int each = 0; each <= way; each++)
        if (!*lists[each] && !(*lists[each] = calloc((size_t)work->count, sizeof(double))))
            return fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t i = 0; i < work->count; i++)
        (*lists[way])[i] += sign * work->moves[i];
    return true;
}

/* Of the frames as they are stored: 1 if the sample's z runs towards higher rows. */
static double row_sense(const struct settings *settings) {
    return settings->flip & FLIP_ROWS ? -1 : 1;
}

/* `sign` is 1 if the pictures move towards higher columns or rows as the moves grow. */
static bool apply(struct work *work, const struct movement *movement, int way, double sign,
                  struct error *error) {
    const struct settings *settings = work->settings;
    const struct rise rise = way == WAY_ROWS ? fit_rise(work, movement) : (struct rise){0};
    work->taken |= 1U << way;
    if (!rise.is_helix)
        return add_shifts(work, way, sign, error);
    work->is_helix = true;
    const double sense = row_sense(settings) * (settings->rotation == ROTATION_CCW ? -1 : 1);
    if (!json_object_get(work->values, "helix_pitch"))
        json_object_set_new(
            work->values, "helix_pitch",
            json_sprintf("%.9gmm", -1e3 * sense * sign * rise.per_turn * pixel_of(settings, way)));
    for (int64_t i = 0; i < work->count; i++)
        work->moves[i] -= rise.level + rise.per_turn * work->turns[i];
    return rise.wobble < LEAST_WOBBLE || add_shifts(work, way, sign, error);
}

/* Whether it is too slight to matter, or the user has stated all that it could tell. */
static bool is_settled(struct work *work, const struct movement *movement) {
    if (movement->kind == MOVEMENT_STAGE && movement->travel * pixels_of(work, movement, WAY_COLUMNS) < 1)
        return true;
    const bool has_pitch = json_object_get(work->values, "helix_pitch");
    const struct rise rise =
        take_moves(work, movement, WAY_ROWS) ? fit_rise(work, movement) : (struct rise){0};
    if (!rise.is_helix)
        return !(movement->ways & ~work->source->stated_ways) ||
               (has_pitch && movement->kind == MOVEMENT_PITCH);
    work->is_helix |= work->settings->helix_pitch != 0;
    return has_pitch && (rise.wobble < LEAST_WOBBLE || work->source->stated_ways & 1U << WAY_ROWS);
}

enum outcome { OUTCOME_DONE, OUTCOME_UNTOLD, OUTCOME_STILL };

static bool ask_pictures(struct work *work, const struct movement *movement, enum outcome *outcome,
                         struct error *error) {
    *outcome = is_settled(work, movement) ? OUTCOME_DONE : OUTCOME_UNTOLD;
    for (int way = WAY_ROWS; *outcome != OUTCOME_DONE && way >= WAY_COLUMNS; way--) {
        if (!take_moves(work, movement, way))
            continue;
        const enum direction found = direction_find(&work->profiles, way, work->moves, !work->is_helix);
        if (work->profiles.error.status != STATUS_OK)
            return fail(error, work->profiles.error.status, "%s", work->profiles.error.text);
        *outcome = found == DIRECTION_STILL ? OUTCOME_STILL : *outcome;
        if (found != DIRECTION_WITH && found != DIRECTION_AGAINST)
            continue;
        *outcome = OUTCOME_DONE;
        warnings_add(work->source->findings.warnings, WARNING_DIRECTION_FOUND, movement->name,
                     found == DIRECTION_WITH ? "higher" : "lower", way == WAY_ROWS ? "rows" : "columns");
        return apply(work, movement, way, found, error);
    }
    return true;
}

/* A shift in the wrong direction is twice as bad as none. A helix is nothing like a circle, though. */
static bool assume(struct work *work, const struct movement *movement, enum outcome outcome,
                   struct error *error) {
    json_t *warnings = work->source->findings.warnings;
    if (movement->is_rightward && take_moves(work, movement, WAY_COLUMNS)) {
        warnings_add(warnings, WARNING_SHIFT_SIGN_ASSUMED, movement->name);
        return apply(work, movement, WAY_COLUMNS, 1, error);
    }
    if ((outcome == OUTCOME_UNTOLD || movement->kind == MOVEMENT_PITCH) &&
        !json_object_get(work->values, "helix_pitch") && take_moves(work, movement, WAY_ROWS) &&
        fit_rise(work, movement).is_helix) {
        const bool ok = apply(work, movement, WAY_ROWS, -row_sense(work->settings), error);
        warnings_add(warnings, WARNING_PITCH_ASSUMED, movement->name,
                     message_text(work->values, "helix_pitch"));
        return ok;
    }
    if (movement->kind == MOVEMENT_SHIFT)
        warnings_add(warnings, WARNING_ROW_SHIFTS_IGNORED, movement->name);
    else
        warnings_add(warnings, WARNING_TRANSLATION_IGNORED, movement->name, movement->travel,
                     movement->units);
    return true;
}

static int by_falling_travel(const void *one, const void *other) {
    const struct movement *a = one, *b = other;
    const double first = fmax(0, a->travel * a->unit_m), second = fmax(0, b->travel * b->unit_m);
    return (first < second) - (first > second);
}

static void count_turns(struct work *work) {
    const double *angles_rad = work->source->angles_rad;
    for (int64_t i = 1; i < work->count; i++)
        work->turns[i] = work->turns[i - 1] + remainder((angles_rad[i] - angles_rad[i - 1]) / (2 * M_PI), 1);
    const double middle = mean_of(work->turns, work->count);
    for (int64_t i = 0; i < work->count; i++)
        work->turns[i] -= middle;
}

bool movements_apply(struct source *source, const struct settings *settings, json_t *values,
                     struct error *error) {
    if (source->movement_count == 0 || source->poses)
        return true;
    const int64_t count = source->stacks[STACK_PROJECTIONS].frames;
    double *lists = calloc(2 * (size_t)count, sizeof *lists);
    if (!lists)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    struct work work = {source,
                        settings,
                        values,
                        {.source = source, .settings = settings},
                        count,
                        lists,
                        .moves = lists + count};
    count_turns(&work);
    /* A slight movement may keep step with a large one, and must not be taken for it. */
    qsort(source->movements, (size_t)source->movement_count, sizeof *source->movements, by_falling_travel);
    enum outcome outcomes[MOST_MOVEMENTS] = {0};
    bool ok = true;
    for (int i = 0; ok && i < source->movement_count; i++)
        ok = ask_pictures(&work, &source->movements[i], &outcomes[i], error);
    for (int i = 0; ok && i < source->movement_count; i++)
        ok = outcomes[i] == OUTCOME_DONE || assume(&work, &source->movements[i], outcomes[i], error);
    profiles_free(&work.profiles);
    free(lists);
    return ok;
}
