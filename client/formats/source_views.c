/* What a source has for each projection: its angle or pose, and its shift. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/angles.h"
#include "client/formats/file_io.h"
#include "client/formats/motion_files.h"
#include "client/formats/source_parts.h"

/* Degrees that span less than this are more likely radians. */
#define SUSPECT_SPAN_DEG 7

bool source_read_numbers(struct source *source, const struct place *place, struct numbers *numbers,
                         struct error *error) {
    return numbers_read_place(numbers, place, numbers_read, &source->findings, error);
}

/* A Nikon scanner's own lists of angles. They may have one more, which closes the turn. */
static bool is_nikons(const struct place *place) {
    return !place->object[0] && (has_suffix(place->file, ".ang") || has_suffix(place->file, "_ctdata.txt"));
}

bool source_keep_projections(const struct opening *opening, const struct place *place, const char *things,
                             struct numbers *numbers, struct error *error) {
    const int64_t projections = opening->source->stacks[STACK_PROJECTIONS].frames, width = numbers->width;
    const struct numbers *keys = &opening->keys;
    int64_t count = numbers->count / width;
    if (opening->planned_frames > 0 && count == opening->planned_frames)
        count = keys->count;
    if (is_nikons(place) && count == projections + 1)
        count = projections;
    if (keys->values && count == keys->count) {
        count = 0;
        for (int64_t i = 0; i < keys->count; i++)
            if (keys->values[i] == KEY_PROJECTION)
                memmove(numbers->values + width * count++, numbers->values + width * i,
                        (size_t)width * sizeof(double));
    }
    numbers->count = count * width;
    return numbers_suit_projections(numbers, place, things, projections, error) ||
           (keys->values && count != projections &&
            fail(error, STATUS_INVALID, "%s among %" PRId64 " frames", error->text, keys->count));
}

static bool read_angles(struct opening *opening, const struct place *place, struct error *error) {
    struct source *source = opening->source;
    struct numbers angles;
    bool ok = numbers_read_place(&angles, place, angles_read, &source->findings, error);
    angles.width = 1;
    ok = ok && source_keep_projections(opening, place, "angles", &angles, error) &&
         angles_to_radians(&angles, place_text(place).text, error);
    source->angles_rad = angles.values;
    if (!ok)
        return false;
    if (is_nikons(place))
        scanner_follow_step(&opening->scanner, angles.values, 2 * M_PI, place->file);
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < angles.count; i++) {
        low = fmin(low, angles.values[i]);
        high = fmax(high, angles.values[i]);
    }
    if (angles.count > 1 && low == high)
        return fail(error, STATUS_INVALID, "the angles in %s are all the same: give --angles",
                    place_text(place).text);
    if (angles.count > 1 && (high - low) * (180 / M_PI) < SUSPECT_SPAN_DEG)
        warnings_add(source->findings.warnings, WARNING_ANGLES_NARROW, (high - low) * (180 / M_PI));
    return true;
}

/* Data Exchange leaves theta out where the steps are even. Its readers take the last view to be at 180. */
static bool assume_angles(struct opening *opening, struct error *error) {
    struct source *source = opening->source;
    const struct layout *layout = &opening->layout;
    const int64_t count = source->stacks[STACK_PROJECTIONS].frames;
    const double span_deg = layout->step_deg != 0   ? layout->step_deg * (double)max64(1, count - 1)
                            : layout->span_deg != 0 ? layout->span_deg
                                                    : 180;
    char text[80];
    snprintf(text, sizeof text, "%.15g:%.15g", layout->start_deg, layout->start_deg + span_deg);
    warnings_add(source->findings.warnings, WARNING_ANGLES_ASSUMED, text);
    return (source->angles_rad = angles_from_text(text, true, count, error));
}

static bool find_angles(struct opening *opening, struct error *error) {
    struct source *source = opening->source;
    const struct source_options *options = opening->options;
    struct place place = opening->layout.angles;
    if (options->angles[0])
        place_parse(&place, options->angles, opening->input.file);
    if (options->angles[0] && (angles_are_a_span(options->angles) || access(place.file, F_OK) != 0))
        return (source->angles_rad = angles_from_text(options->angles, options->angles_inclusive,
                                                      source->stacks[STACK_PROJECTIONS].frames, error));
    if (options->angles_inclusive)
        return fail(error, STATUS_INVALID, "--angles-inclusive needs --angles START:STOP");
    if (place.file[0])
        return read_angles(opening, &place, error);
    if (opening->scanner.path[0])
        return (source->angles_rad = scanner_angles(&opening->scanner, error));
    if (opening->layout.is_exchange)
        return assume_angles(opening, error);
    if (!opening->layout.image_key.file[0] ||
        !hdf5_guess_angles(&place, opening->input.file, opening->keys.count))
        return fail(
            error, STATUS_INVALID,
            "%s has no angles: give --angles as START:STOP, such as 0:180, or a text file, or ::DATASET",
            opening->input.file);
    warnings_add(source->findings.warnings, WARNING_ANGLES_GUESSED, place.object);
    return read_angles(opening, &place, error);
}

/* Where the user says that something is, or else the layout. False if it is nowhere. */
static bool choose_place(const struct opening *opening, const char *given, struct place *place) {
    if (given[0])
        place_parse(place, given, opening->input.file);
    return place->file[0] && strcmp(given, "none") != 0;
}

static bool find_poses(struct opening *opening, struct error *error) {
    struct source *source = opening->source;
    const struct source_options *options = opening->options;
    struct place place = opening->layout.poses;
    if (!choose_place(opening, options->poses, &place) || (options->angles[0] && !options->poses[0]))
        return true;
    if (options->angles[0] || options->angles_inclusive)
        return fail(error, STATUS_INVALID, "poses replace the angles: give --poses or --angles, not both");
    struct numbers poses;
    const bool ok = poses_read(&poses, &place, &source->findings, error) &&
                    source_keep_projections(opening, &place, "poses", &poses, error) &&
                    poses_make_angles(&poses, &place, &source->angles_rad, error);
    source->poses = poses.values;
    json_object_clear(source->needs); /* they are all of the geometry */
    return ok;
}

static bool find_shifts(struct opening *opening, struct error *error) {
    struct source *source = opening->source;
    struct place place = opening->layout.own_shifts;
    if (strcmp(opening->options->shifts, "none") == 0)
        source->stated_ways = 1U << WAY_COLUMNS | 1U << WAY_ROWS;
    if (!choose_place(opening, opening->options->shifts, &place))
        return true;
    struct numbers shifts;
    const bool ok = shifts_read(&shifts, &place, &source->findings, error) &&
                    source_keep_projections(opening, &place, "shifts", &shifts, error) &&
                    shifts_split(&shifts, &source->shifts_columns, &source->shifts_rows, error);
    source->stated_ways = 1U << WAY_COLUMNS | (source->shifts_rows ? 1U << WAY_ROWS : 0);
    free(shifts.values);
    return ok;
}

/* By theta_white: how many flats were taken nearer to the first projection than to the last. */
static int64_t flats_before_by_angle(struct opening *opening) {
    struct source *source = opening->source;
    const struct layout *layout = &opening->layout;
    struct numbers flats = {0}, views = {0};
    struct error ignored;
    int64_t before = 0;
    if (layout->flat_angles.file[0] && layout->angles.file[0] &&
        source_read_numbers(source, &layout->flat_angles, &flats, &ignored) &&
        source_read_numbers(source, &layout->angles, &views, &ignored) && views.count > 0 &&
        flats.count == source->stacks[STACK_FLATS].frames)
        while (before < flats.count && fabs(flats.values[before] - views.values[0]) <
                                           fabs(flats.values[before] - views.values[views.count - 1]))
            before++;
    free(flats.values);
    free(views.values);
    return before;
}

/* By the keys, if there are flats at both ends. A series in between counts with the nearer end. */
static int64_t flats_before_by_key(const struct source *source) {
    const struct source_stack *flats = &source->stacks[STACK_FLATS],
                              *views = &source->stacks[STACK_PROJECTIONS];
    const struct range scan = {views->runs[0].frames.first, views->runs[views->run_count - 1].frames.end};
    if (flats->runs[0].frames.first > scan.first || flats->runs[flats->run_count - 1].frames.end < scan.end)
        return 0;
    int64_t before = 0;
    for (int64_t i = 0; i < flats->run_count; i++)
        if (flats->runs[i].frames.first + flats->runs[i].frames.end <= scan.first + scan.end)
            before += range_count(flats->runs[i].frames);
    return before;
}

static void find_flats_before(struct opening *opening) {
    struct source *source = opening->source;
    const struct source_stack *flats = &source->stacks[STACK_FLATS];
    if (flats->frames == 0 || opening->options->flats[0])
        return;
    const int64_t before = flats->runs[0].reel == source->stacks[STACK_PROJECTIONS].runs[0].reel
                               ? flats_before_by_key(source)
                           : flats->run_count == 2 ? range_count(flats->runs[0].frames)
                                                   : flats_before_by_angle(opening);
    if (before > 0 && before < flats->frames)
        json_object_set_new(source->settings, "flats_before", json_integer(before));
}

bool source_find_views(struct opening *opening, struct error *error) {
    if (!find_poses(opening, error) || (!opening->source->poses && !find_angles(opening, error)) ||
        !find_shifts(opening, error))
        return false;
    find_flats_before(opening);
    return true;
}
