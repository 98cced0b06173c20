#include "proto/plan/needs.h"

#include <inttypes.h>

#include "proto/extents.h"
#include "proto/pixels.h"
#include "proto/plan/flip.h"
#include "proto/plan/geometry.h"
#include "proto/plan/poses.h"
#include "proto/plan/series.h"

/* A private daemon's window has this many rows besides one slice's, within this many bytes. */
#define LEAST_WINDOW_ROWS 32
#define MOST_WINDOW_ROWS 512
#define WINDOW_BYTES (1536 * MIB)
#define CENTER_JOB_SIZE 8
/* A section has the frames of this many slices that share none, so that few frames are read twice. */
#define SECTION_SPANS 4

const struct frame_array frame_arrays[FRAME_ARRAY_COUNT] = {
    [FRAME_ANGLE] = {"angle_rad", 1, NAN},
    [FRAME_SHIFT] = {"shift_columns", 1, 0},
    [FRAME_ROW_SHIFT] = {"shift_rows", 1, 0},
    [FRAME_POSE] = {"pose", POSE_NUMBERS, 0},
};

int64_t frame_array_offset(int64_t frames, int array) {
    int64_t bytes = 0;
    for (int i = 0; i < array; i++)
        bytes += frames * frame_arrays[i].width * (int64_t)sizeof(double);
    return bytes;
}

struct stack_parts stack_parts_of(const struct stack_shape *shape) {
    const int64_t bits_bytes = 8 * shape->window_rows * divide_up(shape->frames, 64);
    struct stack_parts parts;
    parts.claimed =
        round_up(shape->window_rows * (shape->frames - shape->frames_before - shape->frames_after) *
                     shape->columns * pixel_bytes(shape->pixel_type),
                 8);
    parts.stored = parts.claimed + bits_bytes;
    parts.tallies = parts.stored + bits_bytes;
    parts.angles = parts.tallies + shape->window_rows * (int64_t)sizeof(struct row_tally);
    parts.states = parts.angles + frame_array_offset(shape->frames, frame_array_count(shape));
    parts.end = parts.states + shape->frames * (int64_t)sizeof(struct frame_state);
    return parts;
}

int64_t stack_bytes(const struct stack_shape *shape) {
    return shape->frames > 0 ? round_up(stack_parts_of(shape).end, EXTENT_ALIGNMENT) : 0;
}

int64_t stack_fit_window(struct stack_shape shape, int64_t least, int64_t room_bytes) {
    while (shape.window_rows > least && stack_bytes(&shape) > room_bytes)
        shape.window_rows--;
    return shape.window_rows;
}

int64_t needs_rows_per_slice(const struct recipe *recipe) {
    const struct corrections *plan = &recipe->corrections;
    if (geometry_of(recipe)->slices_are_rows)
        return min64(range_count(recipe_rows_for(recipe, recipe->slices)),
                     (2 * (int64_t)(plan->halo + recipe->domain.halo) + 1) * plan->bin);
    int64_t most = 0;
    for (int64_t slice = recipe->slices.first; slice < recipe->slices.end; slice++)
        most = max64(most, range_count(recipe_rows_for(recipe, (struct range){slice, slice + 1})));
    return most;
}

int64_t needs_least_band(const struct recipe *recipe, int64_t slices) {
    return geometry_of(recipe)->slices_are_rows ? slices : 2;
}

/* The middle of the job's rows. In a cone, only the rows about the central ray see the same from both sides.
 */
struct range needs_center_rows(const struct recipe *recipe, int64_t window_rows) {
    const struct settings *settings = &recipe->settings;
    const bool any_will_do = geometry_of(recipe)->slices_are_rows;
    const struct range rows = any_will_do ? settings->rows : (struct range){0, recipe->scan.rows};
    const int64_t span = min64(range_count(rows), window_rows), count = min64(span, CENTER_ROWS);
    const int64_t first =
        any_will_do ? rows.first + (span - count) / 2
                    : clamp64(llround(settings->center_row - (double)(count - 1) / 2), 0, rows.end - count);
    return range_is_stated(settings->center_rows) ? settings->center_rows
                                                  : (struct range){first, first + count};
}

static struct stack_shape stack_of(const struct scan_shape *scan, int64_t frames, int type,
                                   int64_t window_rows) {
    return (struct stack_shape){.frames = frames,
                                .rows = scan->rows,
                                .columns = scan->columns,
                                .window_rows = window_rows,
                                .pixel_type = type};
}

/* All but the projections. */
static int64_t bytes_beside(const struct cargo *cargo) {
    const struct scan_shape *scan = &cargo->scan, *mask = &cargo->mask;
    const struct stack_shape others[] = {stack_of(scan, scan->flats, PIXEL_FLOAT32, scan->rows),
                                         stack_of(scan, scan->darks, PIXEL_FLOAT32, scan->rows),
                                         stack_of(mask, mask->frames, PIXEL_UINT8, mask->rows)};
    int64_t bytes = round_up(8 * cargo->projected_views, EXTENT_ALIGNMENT);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        bytes += stack_bytes(&others[i]);
    return bytes;
}

int64_t needs_held_bytes(const struct cargo *cargo) {
    struct stack_shape whole =
        stack_of(&cargo->scan, cargo->scan.frames, cargo->scan.pixel_type, cargo->scan.rows);
    whole.has_poses = cargo->scan.motion.poses;
    return stack_bytes(&whole) + bytes_beside(cargo);
}

/* Enough to keep the devices busy. Slabs that share many rows had best be as thick as those. */
static int64_t wanted_window(const struct cargo *cargo, int64_t least) {
    const struct scan_shape *scan = &cargo->scan;
    const int64_t row_bytes = scan->frames * scan->columns * pixel_bytes(scan->pixel_type);
    const int64_t spare = cargo->machine_bytes / 4 / row_bytes - least;
    const int64_t usual = max64(min64(MOST_WINDOW_ROWS, WINDOW_BYTES / row_bytes), min64(least, spare));
    return cargo->window_rows > 0 ? cargo->window_rows
                                  : least + max64(LEAST_WINDOW_ROWS, cargo->by_passes ? spare : usual);
}

/* Leaves the window the frames of the largest section. A mask of many slices is not cut. */
static void size_sections(struct needs *needs, const struct cargo *cargo, struct stack_shape *window,
                          int64_t room_bytes) {
    const struct recipe *recipe = &needs->recipe;
    const struct helix *helix = &recipe->path.helix;
    const int64_t frame_bytes = window->rows * window->columns * pixel_bytes(window->pixel_type);
    const int64_t wanted = max64(SECTION_SPANS * helix->slice_frames, WINDOW_BYTES / frame_bytes);
    const int64_t fit = room_bytes > 0 ? room_bytes / frame_bytes : cargo->machine_bytes / 4 / frame_bytes;
    const int64_t frames = max64(helix->slice_frames, min64(wanted, fit)), all = range_count(recipe->frames);
    const double slices = (double)(frames - helix->slice_frames) * fabs(helix->rise * helix->step_rad);
    const bool is_whole = frames >= all || cargo->mask.rows > 1;
    needs->section_slices = is_whole ? range_count(recipe->slices) : (int64_t)fmax(1, slices);
    window->frames_after = window->frames - (is_whole ? all : frames);
}

static void size_window(struct needs *needs, const struct cargo *cargo) {
    const struct recipe *recipe = &needs->recipe;
    const struct scan_shape *scan = &cargo->scan;
    const struct range own = recipe_rows_for(recipe, recipe->slices);
    const bool finds_center = isnan(recipe->settings.center);
    const struct range center = finds_center ? needs_center_rows(recipe, MAX_ROWS) : (struct range){0, 0};
    needs->rows = range_span(own, center);
    const int64_t rows = range_count(needs->rows), least = min64(rows, needs_rows_per_slice(recipe));
    const int64_t wanted = min64(wanted_window(cargo, least), rows);

    const int64_t other_bytes = bytes_beside(cargo);
    /* Like the daemon, it leaves a quarter of the room to others, unless that costs passes. */
    const int64_t room_bytes = (cargo->room_bytes - other_bytes) / 4 * (cargo->by_passes ? 4 : 3);
    struct stack_shape window = stack_of(scan, scan->frames, scan->pixel_type,
                                         cargo->by_passes && cargo->window_rows <= 0 ? rows : wanted);
    window.has_poses = recipe->path.has_poses;
    needs->section_slices = 0;
    if (recipe_is_helical(recipe))
        size_sections(needs, cargo, &window, room_bytes);
    else if (cargo->keeps_own_frames)
        window.frames_after = window.frames - range_count(recipe->frames);
    const int64_t fit = stack_fit_window(window, 0, room_bytes);
    needs->center_first =
        finds_center && (recipe_is_helical(recipe) || fit < rows || range_count(own) < rows);
    needs->window_rows = cargo->window_rows > 0             ? cargo->window_rows
                         : finds_center                     ? rows
                         : cargo->by_passes && fit >= least ? fit
                         : recipe->corrections.turn.largest_shift > 0
                             ? max64(fit, least) /* the daemon hears of them too late */
                             : 0;

    /* Slices go to the client's ring. The pool's part is for one that turns out too wide for that. */
    const bool grows = recipe->settings.size < 0 && !recipe->projected_views;
    needs->slice_bytes =
        MIB + (grows ? 4 * recipe->widest_size * recipe->widest_size : recipe_slice_bytes(recipe));
    /* The job for the centre also reads the few rows of a slice. */
    window.window_rows = min64(scan->rows, max64(wanted + 1, range_count(center) + LEAST_WINDOW_ROWS));
    needs->pool_bytes = other_bytes + stack_bytes(&window) / 3 * 4 + needs->slice_bytes + MIB;
}

bool plan_needs(struct needs *needs, json_t *values, const struct cargo *cargo, struct error *error) {
    struct settings settings;
    if (!fields_parse(settings_table, &settings, values, "setting", error) ||
        !(cargo->projected_views > 0
              ? recipe_begin_projection(&needs->recipe, &settings, &cargo->scan, cargo->projected_views,
                                        cargo->detector_columns, error)
              : recipe_begin(&needs->recipe, &settings, &cargo->scan, error)))
        return false;
    size_window(needs, cargo);
    return true;
}

void plan_set_range(json_t *values, const char *name, struct range range) {
    json_object_set_new(values, name, json_sprintf("%" PRId64 ":%" PRId64, range.first, range.end));
}

bool plan_center_job(json_t *values, const struct scan_shape *scan, struct error *error) {
    struct settings settings;
    struct recipe recipe;
    if (!fields_parse(settings_table, &settings, values, "setting", error))
        return false;
    if (max64(settings.center_rows.first + 1, settings.center_rows.end) > scan->rows)
        return fail(error, STATUS_INVALID, "center_rows reaches beyond the scan's %" PRId64 " rows",
                    scan->rows);
    const bool slices_are_rows = geometries[geometry_for(&settings, scan->motion.poses)]->slices_are_rows;
    if (series_is_wanted(&settings) && series_surveyed(&settings, scan->frames).end >= 0)
        plan_set_range(values, "frames", series_surveyed(&settings, scan->frames));
    settings_drop(values, NOT_FOR_CENTER);
    json_object_set_new(values, "size", json_integer(CENTER_JOB_SIZE));
    if (settings.weighting == WEIGHTING_UNIFORM) /* or too short an arc would be refused */
        json_object_set_new(values, "weighting", json_string("uniform"));
    if (!slices_are_rows || range_is_stated(settings.center_rows))
        json_object_del(values, "rows");
    if (!slices_are_rows) /* the one in the central ray's plane */
        json_object_set_new(values, "slices", json_integer(1));
    if (!fields_parse(settings_table, &settings, values, "setting", error) ||
        !recipe_begin(&recipe, &settings, scan, error))
        return false;
    if (slices_are_rows)
        plan_set_range(values, "rows", needs_center_rows(&recipe, MAX_ROWS));
    return true;
}

void plan_some_slices(json_t *values, const struct recipe *recipe, struct range slices) {
    const int64_t bin = recipe->settings.bin;
    if (geometry_of(recipe)->slices_are_rows)
        plan_set_range(values, "rows",
                       (struct range){slices.first * bin, min64(recipe->scan.rows, slices.end * bin)});
    else
        plan_set_range(values, "slice_range", flip_slices(recipe, slices));
}
