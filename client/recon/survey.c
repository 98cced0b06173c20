#include "client/recon/survey.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/source_beam.h"
#include "client/recon/calibration.h"
#include "client/recon/crew.h"
#include "proto/look/look.h"
#include "proto/pixels.h"
#include "proto/plan/flats.h"
#include "proto/plan/frame_list.h"
#include "proto/plan/needs.h"

#define PIECE_FRAMES 64
#define LARGEST_PIECE_BYTES (32 * MIB)

struct survey {
    struct source *source;
    struct glimpse glimpse;
    struct crew crew;
    atomic_int_fast64_t next_frame[GLIMPSE_PARTS];
};

/* Rows that are decompressed together are read together, with those between them. */
static int64_t rows_at_once(const struct source *source, const struct glimpse_part *part) {
    const struct source_stack *stack = &source->stacks[part->stack];
    return stack->order == ORDER_PROJECTION && stack->block_rows > part->rows.step ? part->rows.count : 1;
}

static bool read_part(struct survey *survey, int index, struct error *error) {
    struct source *source = survey->source;
    const struct glimpse_part *part = &survey->glimpse.parts[index];
    const struct source_stack *stack = &source->stacks[part->stack];
    if (part->frames.count == 0)
        return true;
    const int64_t together = rows_at_once(source, part), height = (together - 1) * part->rows.step + 1;
    const int64_t line_bytes = source->columns * pixel_bytes(stack->pixel_type);
    const int64_t wanted = together > 1 ? stack->block_frames : round_up(PIECE_FRAMES, stack->block_frames);
    const int64_t most =
        part->frames.step > 1 ? 1 : max64(1, min64(wanted, LARGEST_PIECE_BYTES / line_bytes / height));
    char *pixels = malloc((size_t)(most * height * line_bytes));
    bool ok = pixels || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t first;
         ok && (first = atomic_fetch_add(&survey->next_frame[index], most)) < part->frames.count;) {
        const int64_t count = min64(most, part->frames.count - first), frame = stride_at(part->frames, first);
        for (int64_t top = 0; ok && top < part->rows.count; top += together) {
            const int64_t row = stride_at(part->rows, top);
            ok = crew_goes_on(&survey->crew, error) &&
                 source_read(source, part->stack, (struct range){frame, frame + count},
                             (struct range){row, row + height}, pixels, error);
            for (int64_t i = 0; ok && i < count; i++)
                for (int64_t k = 0; k < together; k++)
                    glimpse_add(&survey->glimpse, index, first + i, top + k,
                                pixels + (i * height + k * part->rows.step) * line_bytes, stack->pixel_type);
        }
    }
    free(pixels);
    return ok;
}

static bool read_parts(void *survey, struct error *error) {
    bool ok = true;
    for (int part = 0; ok && part < GLIMPSE_PARTS; part++)
        ok = read_part(survey, part, error);
    return ok;
}

/* A flats_before of the user's own stands, as does that of an older record. */
static bool follows_each_series(const struct input *input) {
    return settings_use_flats(&input->settings) && input->chosen &&
           !json_object_get(input->chosen, "flats_before") && source_has_flats_between(&input->source);
}

static bool look_at_source(struct input *input, const struct recipe *recipe, struct look *look,
                           struct error *error) {
    struct source *source = &input->source;
    struct survey survey = {.source = source, .crew = CREW_INIT(input->listener)};
    const struct range frames = recipe->settings.frames;
    bool ok = glimpse_init(&survey.glimpse, recipe, (struct range){0, source->rows}, error);
    if (ok) {
        memcpy(survey.glimpse.angles_rad, source->angles_rad + frames.first,
               (size_t)range_count(frames) * sizeof(double));
        survey.glimpse.has_shifts = source->shifts_columns;
        survey.glimpse.is_steadied =
            input->settings.normalize == NORMALIZE_MONITOR || follows_each_series(input);
        crew_start(&survey.crew, crew_size_for(WORK_READING), read_parts, &survey);
        ok = crew_finish(&survey.crew, error) && look_at(look, &survey.glimpse, error);
    }
    glimpse_free(&survey.glimpse);
    return ok;
}

static bool mend_source(struct input *input, const struct look *look, struct error *error) {
    struct source *source = &input->source;
    int64_t *flats_before = &input->settings.flats_before;
    if (look->is_put_right) {
        const struct source_stack true_darks = source->stacks[STACK_FLATS];
        source->stacks[STACK_FLATS] = source->stacks[STACK_DARKS];
        source->stacks[STACK_DARKS] = true_darks;
        *flats_before = -1;
    }
    for (int64_t flat = *flats_before - 1; flat >= 0; flat--)
        *flats_before -= frame_list_has(look_left_out(look, STACK_FLATS), flat);
    return source_leave_out(source, STACK_FLATS, look_left_out(look, STACK_FLATS), error) &&
           source_leave_out(source, STACK_DARKS, look_left_out(look, STACK_DARKS), error);
}

static bool plan_survey(const struct input *input, bool for_center, struct recipe *recipe,
                        struct error *error) {
    const struct source *source = &input->source;
    const struct source_stack *stacks = source->stacks;
    const struct scan_shape shape = {stacks[STACK_PROJECTIONS].frames,
                                     source->rows,
                                     source->columns,
                                     stacks[STACK_FLATS].frames,
                                     stacks[STACK_DARKS].frames,
                                     stacks[STACK_PROJECTIONS].pixel_type,
                                     source->no_data,
                                     source_motion(source)};
    struct settings settings;
    json_t *values = json_copy(input->values);
    json_object_del(values, "flats_before"); /* which may count flats that have left the source */
    if (input->settings.flats_before >= 0)
        json_object_set_new(values, "flats_before", json_integer(input->settings.flats_before));
    const bool ok = (!for_center || plan_center_job(values, &shape, error)) &&
                    fields_parse(settings_table, &settings, values, "setting", error) &&
                    recipe_begin(recipe, &settings, &shape, error);
    json_decref(values);
    return ok;
}

static bool check_input(struct input *input, bool for_center, struct error *error) {
    struct recipe recipe;
    struct look look;
    if (!plan_survey(input, for_center, &recipe, error) || !look_at_source(input, &recipe, &look, error))
        return false;
    look_decide(&look, &recipe.settings, true);
    look_warn(&look, input->additions);
    json_object_update_new(input->values, look_pass_on(&look, &recipe.settings));
    /* The daemon is told not to look again. */
    json_object_set_new(json_object_get(input->additions, "settings"), "checks", json_string("all"));
    json_object_set_new(input->additions, "left_out", look_describe_left_out(&look));
    return mend_source(input, &look, error);
}

bool survey_geometry(struct input *input, bool for_center, struct error *error) {
    struct recipe recipe;
    return plan_survey(input, for_center, &recipe, error) && calibration_settle(input, &recipe, error);
}

bool survey_input(struct input *input, bool for_center, struct error *error) {
    struct settings *settings = &input->settings;
    json_t *stored = json_object_get(input->additions, "settings");
    const bool by_monitor = settings->normalize == NORMALIZE_MONITOR;
    if (by_monitor && settings->values != VALUES_COUNTS)
        return fail(error, STATUS_INVALID, "normalize monitor is for values counts");
    if (by_monitor) { /* the daemon has no monitor */
        json_object_del(input->values, "normalize");
        json_object_set_new(stored, "normalize", json_string("monitor"));
    }
    if (settings->checks == CHECKS_ALL && !check_input(input, for_center, error))
        return false;
    if (by_monitor || follows_each_series(input)) {
        settings->flats_before = -1;
        json_object_del(stored, "flats_before");
        if (!source_steady_beam(&input->source, by_monitor, settings_use_flats(settings),
                                zinger_ratio_of(settings), error))
            return false;
    }
    return survey_geometry(input, for_center, error);
}

static double largest(const double *shifts, int64_t count) {
    double found = 0;
    for (int64_t i = 0; shifts && i < count; i++)
        found = fmax(found, fabs(shifts[i]));
    return found;
}

json_t *survey_describe(const struct input *input) {
    const struct source *source = &input->source;
    const struct source_stack *stacks = source->stacks;
    const int64_t frames = stacks[STACK_PROJECTIONS].frames;
    json_t *scan =
        json_pack("{sI sI sI ss sI sI sf sf}", "projections", (json_int_t)frames, "rows",
                  (json_int_t)source->rows, "columns", (json_int_t)source->columns, "pixel_type",
                  pixel_type_names[stacks[STACK_PROJECTIONS].pixel_type], "flats",
                  (json_int_t)stacks[STACK_FLATS].frames, "darks", (json_int_t)stacks[STACK_DARKS].frames,
                  "first_angle_deg", source->angles_rad[0] * (180 / M_PI), "last_angle_deg",
                  source->angles_rad[frames - 1] * (180 / M_PI));

    json_t *settings = fields_to_json(settings_table, &input->settings);
    static const char *const shown[] = {"beam",        "rotation",        "flip",   "pixel_size",
                                        "source_axis", "source_detector", "values", "axis_tilt",
                                        "helix_pitch", "detector_roll"};
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_object_set(scan, shown[i], json_object_get(settings, shown[i]));
    json_decref(settings);
    json_object_set_new(scan, "poses", json_boolean(source->poses));
    json_object_set_new(
        scan, "largest_shift",
        json_pack("[ff]", largest(source->shifts_columns, frames), largest(source->shifts_rows, frames)));
    json_object_update_new(scan, warnings_new());
    warnings_copy(scan, json_object_get(input->additions, "input"), NULL);
    return scan;
}
