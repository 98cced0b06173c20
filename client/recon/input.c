#include "client/recon/input.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/angles.h"
#include "client/formats/record.h"
#include "client/formats/volume_file.h"
#include "client/tomoctl/command.h"

const struct field input_fields[] = {
    {"settings_from", FIELD_TEXT, offsetof(struct input, settings_from), "", .max = PATH_MAX - 1,
     .help = "Take the settings and input flags stored with this volume; flags typed here override them"},
    {0},
};

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
/* What a cone's record states although the daemon worked it out. */
#define CONE_GRID "voxel_size", "size", "slices", "slice_range"

static void drop(json_t *values, const char *const *names) {
    for (; *names; names++)
        json_object_del(values, *names);
}

/* A stored value gives way not only to its own flag, but to one that takes its place or that it followed
 * from.
 */
static void drop_displaced(json_t *options, json_t *settings, const json_t *typed_options,
                           const json_t *typed_settings) {
    const struct {
        int beam; /* the stored one for which it holds, or -1 for any */
        const char *typed;
        const char *const *displaced;
    } rules[] = {
        {-1, "angles", NAMES("angles_inclusive")},
        {-1, "flats", NAMES("white", "flats_before")},
        {-1, "center", NAMES("center_rows")},
        {-1, "bin", NAMES("size")},
        {-1, "columns", NAMES("size", "weighting")},
        {-1, "output_type", NAMES("output_range")},
        {-1, "beam", NAMES("size", "weighting")},
        {-1, "method", NAMES("iterations", "nonnegative")},
        {BEAM_CONE, "bin", NAMES(CONE_GRID)},
        {BEAM_CONE, "voxel_size", NAMES(CONE_GRID)},
        {BEAM_CONE, "source_axis", NAMES(CONE_GRID)},
        {BEAM_CONE, "source_detector", NAMES(CONE_GRID)},
        {BEAM_CONE, "pixel_size", NAMES(CONE_GRID, "pixel_height")},
        {BEAM_CONE, "pixel_height", NAMES("slices", "slice_range")},
        {BEAM_CONE, "slices", NAMES("slice_range")},
        {BEAM_CONE, "rows", NAMES("slice_range")},
        {BEAM_CONE, "slice_range", NAMES("rows")},
        {BEAM_CONE, "angles", NAMES("weighting")},
        {BEAM_CONE, "frames", NAMES("weighting")},
    };
    const int beam = strcmp(message_text(settings, "beam"), "cone") == 0 ? BEAM_CONE : BEAM_PARALLEL;
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const json_t *setting = json_object_get(typed_settings, rules[i].typed);
        const bool changes = json_object_get(typed_options, rules[i].typed) ||
                             (setting && !json_equal(setting, json_object_get(settings, rules[i].typed)));
        if (changes && (rules[i].beam < 0 || rules[i].beam == beam)) {
            drop(options, rules[i].displaced);
            drop(settings, rules[i].displaced);
        }
    }
}

/* A typed parallel beam overrides all that the record or the files say of a cone. */
static void drop_cone(json_t *values, json_t *typed_settings) {
    if (strcmp(message_text(typed_settings, "beam"), "parallel") != 0)
        return;
    drop(values, NAMES("detector", "source_axis", "source_detector", "pixel_height", "voxel_size", "slices",
                       "slice_range", "volume_offset_x", "volume_offset_y", "volume_offset_z"));
    json_object_update(values, typed_settings);
}

/* Checks what is stored, and fills the two objects with it. */
static bool take_stored(struct input *input, json_t *options, json_t *settings, struct error *error) {
    json_t *record = record_read(input->settings_from, error);
    if (!record)
        return false;
    json_object_update(options, json_object_get(json_object_get(record, "input"), "options"));
    json_object_update(settings, json_object_get(record, "settings"));
    snprintf(input->stored_mask, sizeof input->stored_mask, "%s",
             message_text(json_object_get(record, "input"), "mask_from"));
    json_decref(record);
    return (fields_parse(source_fields, &input->options, options, "input option", error) &&
            fields_parse(settings_table, &input->settings, settings, "setting", error)) ||
           fail(error, error->status, "%s: %s", input->settings_from, error->text);
}

/* The library takes texts and numbers. */
static void spell_out(json_t *values) {
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value) {
        if (json_is_array(value))
            json_object_set_new(values, name,
                                json_sprintf("%.17g:%.17g", json_number_value(json_array_get(value, 0)),
                                             json_number_value(json_array_get(value, 1))));
        else if (json_is_boolean(value))
            json_object_set_new(values, name, json_string(json_is_true(value) ? "true" : "false"));
    }
}

/* So that it means the same from any folder. NULL if it is not UTF-8, which JSON cannot hold. */
static json_t *absolute_place(const char *text) {
    char folder[PATH_MAX];
    const bool stays = text[0] == '/' || strncmp(text, "::", 2) == 0 || strcmp(text, "none") == 0 ||
                       angles_are_a_span(text) || !getcwd(folder, sizeof folder);
    return stays ? json_string(text) : json_sprintf("%s/%s", folder, text);
}

static json_t *describe_options(const struct source_options *options) {
    json_t *described = fields_to_json(source_fields, options);
    for (const struct field *field = source_fields; field->name; field++) {
        const char *text = (const char *)options + field->offset;
        if (field->kind != FIELD_TEXT)
            continue;
        json_object_del(described, field->name);
        if (text[0] && json_object_set_new(described, field->name, absolute_place(text)) != 0)
            say("warning: the path of %s is not UTF-8, so it is not stored with the output", field->name);
    }
    return described;
}

/* Adds them to `warnings` too, unless that is NULL. */
static void say_warnings(const struct source *source, json_t *warnings) {
    const json_t *found = source->findings.warnings;
    for (size_t i = 0; i < json_array_size(found); i++) {
        say("warning: %s", json_string_value(json_array_get(found, i)));
        json_array_append_new(warnings, json_string(json_string_value(json_array_get(found, i))));
    }
}

static void describe(struct input *input) {
    json_t *warnings = json_array();
    say_warnings(&input->source, warnings);
    const struct source_stack *stacks = input->source.stacks;
    input->additions = json_pack(
        "{s{so* so sI sI sI so} s{} s[]}", "input", "path", absolute_place(input->path), "options",
        describe_options(&input->options), "projections", (json_int_t)stacks[STACK_PROJECTIONS].frames,
        "flats", (json_int_t)stacks[STACK_FLATS].frames, "darks", (json_int_t)stacks[STACK_DARKS].frames,
        "warnings", warnings, "settings", "warnings");
    /* The daemon knows only of the means that it was sent. */
    if (input->settings.flats_before >= 0)
        json_object_set_new(json_object_get(input->additions, "settings"), "flats_before",
                            json_integer(input->settings.flats_before));
}

bool input_open(struct input *input, const char *path, json_t *typed_options, json_t *typed_settings,
                struct error *error) {
    json_t *options = json_object();
    input->path = path;
    input->values = json_object();
    bool ok = !input->settings_from[0] || take_stored(input, options, input->values, error);
    drop_displaced(options, input->values, typed_options, typed_settings);
    json_object_update(options, typed_options);
    json_object_update(input->values, typed_settings);
    ok = ok && fields_parse(source_fields, &input->options, options, "input option", error) &&
         source_open(&input->source, path, &input->options, error) &&
         source_check_needs(&input->source, input->values, error);
    json_decref(options);
    drop_displaced(NULL, input->source.settings, NULL, typed_settings);
    json_object_update_missing(input->values, input->source.settings);
    drop_cone(input->values, typed_settings);
    if (!ok || !fields_parse(settings_table, &input->settings, input->values, "setting", error))
        return false;
    const int64_t flats = input->source.stacks[STACK_FLATS].frames;
    if (input->settings.flats_before > flats)
        return fail(error, STATUS_INVALID, "flats_before is %" PRId64 ", but the scan has %" PRId64 " flats",
                    input->settings.flats_before, flats);
    spell_out(input->values);
    describe(input);
    return true;
}

bool input_open_mask(struct input *input, const char *typed, struct error *error) {
    const char *path = typed[0] ? typed : input->stored_mask;
    if (!path[0] || strcmp(path, "none") == 0)
        return true;
    if (!volume_open_mask(&input->mask, path, error))
        return fail(error, error->status, "the mask: %s", error->text);
    json_t *described = json_object_get(input->additions, "input");
    say_warnings(&input->mask, json_object_get(described, "warnings"));
    if (json_object_set_new(described, "mask_from", absolute_place(path)) != 0)
        say("warning: the path of mask_from is not UTF-8, so it is not stored with the output");
    return true;
}

bool input_open_volume(struct input *input, const char *path, json_t *typed_settings, struct error *error) {
    input->path = path;
    input->values = json_copy(typed_settings);
    if (!volume_open(&input->source, path, error))
        return false;
    say_warnings(&input->source, NULL);
    json_object_update_missing(input->values, input->source.settings);
    return fields_parse(settings_table, &input->settings, input->values, "setting", error);
}

void input_close(struct input *input) {
    source_close(&input->mask);
    source_close(&input->source);
    json_decref(input->values);
    json_decref(input->additions);
}

struct range input_rows(const struct input *input) {
    const struct range rows = input->settings.rows;
    const int64_t all = input->source.rows;
    return (struct range){min64(rows.first, all - 1), rows.end < 0 ? all : min64(rows.end, all)};
}

double input_center_row(const struct input *input) {
    const double stated = input->settings.center_row;
    return isnan(stated) ? (double)(input->source.rows - 1) / 2 : stated;
}
