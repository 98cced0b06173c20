#include "client/recon/input.h"

#include <string.h>
#include <unistd.h>

#include "client/formats/angles.h"
#include "client/formats/record.h"
#include "client/formats/scanner.h"
#include "client/formats/volume_file.h"
#include "client/recon/movements.h"
#include "proto/plan/flats.h"
#include "proto/plan/flip.h"

const struct field input_fields[] = {
    {"settings_from", FIELD_TEXT, offsetof(struct input, settings_from), "", .max = PATH_MAX - 1,
     .help = "Take the settings and input flags stored with this volume; flags typed here override them"},
    {0},
};

/* Whether one of these, as in a field's `follows`, was typed with another value than the stored one. */
static bool any_changes(const char *names, const json_t *stored, const json_t *typed_options,
                        const json_t *typed_settings) {
    char word[64];
    for (int used; names && sscanf(names, "%63s%n", word, &used) == 1; names += used) {
        char *name = word;
        const char *beam = strchr(word, ':') ? strsep(&name, ":") : NULL;
        const json_t *setting = json_object_get(typed_settings, name);
        if ((!beam || strcmp(beam, message_text(stored, "beam")) == 0) &&
            (json_object_get(typed_options, name) ||
             (setting && !json_equal(setting, json_object_get(stored, name)))))
            return true;
    }
    return false;
}

/* A stored value gives way not only to its own flag, but to one that it followed from. */
static void drop_displaced(json_t *options, json_t *settings, const json_t *typed_options,
                           const json_t *typed_settings) {
    json_t *stored = json_copy(settings);
    for (const struct field *field = source_fields; field->name; field++)
        if (any_changes(field->follows, stored, typed_options, typed_settings))
            json_object_del(options, field->name);
    for (const struct field *field = settings_table; field->name; field++)
        if (any_changes(field->follows, stored, typed_options, typed_settings))
            json_object_del(settings, field->name);
    json_decref(stored);
}

/* Of the files' or a record's. Only an upright circle takes it. */
static void turn_slope_into_roll(struct input *input) {
    const struct settings *settings = &input->settings;
    const double aspect = isnan(settings->pixel_height) ? 1 : settings->pixel_size / settings->pixel_height;
    json_object_del(input->values, "center_slope");
    json_object_set_new(
        input->values, "detector_roll",
        json_real(flip_sign(settings) * atan(settings->center_slope * aspect) * (180 / M_PI)));
}

/* A typed geometry overrides all that the record or the files say of another. */
static bool settle_values(struct input *input, json_t *typed_options, json_t *as_typed,
                          json_t *typed_settings, struct error *error) {
    if (!fields_parse(settings_table, &input->settings, input->values, "setting", error))
        return false;
    const int geometry = geometry_for(&input->settings, input->source.poses);
    if (any_changes("beam axis_tilt helix_pitch poses angles", NULL, typed_options, as_typed))
        settings_drop(input->values, ONLY_SOME_GEOMETRIES & ~geometries[geometry]->takes);
    if (input->source.poses)
        settings_drop(input->values, NOT_WITH_POSES);
    else if (FOR_FREE >> geometry & 1 && input->settings.center_slope != 0 &&
             !json_object_get(typed_settings, "center_slope"))
        turn_slope_into_roll(input);
    json_object_update_missing(input->values, typed_settings);
    return fields_parse(settings_table, &input->settings, input->values, "setting", error);
}

json_t *input_place_in(const char *folder, const char *text) {
    const bool stays =
        text[0] == '/' || strncmp(text, "::", 2) == 0 || strcmp(text, "none") == 0 || angles_are_a_span(text);
    return stays ? json_string(text) : json_sprintf("%s/%s", folder, text);
}

/* So that it means the same from any folder. NULL if it is not UTF-8, which JSON cannot hold. */
static json_t *absolute_place(const char *text) {
    char folder[PATH_MAX];
    return getcwd(folder, sizeof folder) ? input_place_in(folder, text) : json_string(text);
}

/* Checks the record, and fills `options` with its own. Returns it as a new object, or NULL. */
static json_t *read_stored(struct input *input, json_t *options, struct error *error) {
    json_t *record = record_read(input->settings_from, error);
    if (!record)
        return NULL;
    json_object_update(options, json_object_get(json_object_get(record, "input"), "options"));
    snprintf(input->stored_mask, sizeof input->stored_mask, "%s",
             message_text(json_object_get(record, "input"), "mask_from"));
    if (fields_parse(source_fields, &input->options, options, "input option", error) &&
        fields_parse(settings_table, &input->settings, json_object_get(record, "settings"), "setting", error))
        return record;
    json_decref(record);
    error_set(error, error->status, "%s: %s", input->settings_from, error->text);
    return NULL;
}

/* Once the source is open: the settings of the record, which may be NULL, and those typed. */
static void gather_values(struct input *input, const json_t *record, json_t *typed_options,
                          json_t *typed_settings) {
    json_object_update(input->values, stored_settings_for(record, &input->fingerprint));
    drop_displaced(NULL, input->values, typed_options, typed_settings);
    if (!record || stored_choices(record)) {
        input->chosen = record ? json_copy(stored_choices(record)) : json_object();
        drop_displaced(NULL, input->chosen, typed_options, typed_settings);
        json_object_update(input->chosen, typed_settings);
    } else {
        json_t *applied = json_copy(input->values), *path = absolute_place(input->path), *value;
        const char *name;
        json_object_foreach(typed_settings, name, value) json_object_del(applied, name);
        if (!json_equal(path, json_object_get(json_object_get(record, "input"), "path")))
            stored_warn(applied, &input->source);
        json_decref(path);
        json_decref(applied);
    }
    json_object_update(input->values, typed_settings);
}

/* What the files say of the axis gives way to poses, and their roll to another in either form. */
static void drop_stated_axis(struct input *input) {
    struct source *source = &input->source;
    if (source->poses)
        json_object_del(source->settings, "center");
    if (json_object_get(input->values, "center_slope") || json_object_get(input->values, "detector_roll")) {
        json_object_del(source->settings, "center_slope");
        json_object_del(source->settings, "detector_roll");
        source->unsigned_roll_deg = 0;
    }
}

static void take_stated_flip(struct input *input) {
    struct source *source = &input->source;
    const char *given = message_text(input->values, "flip"), *stated = message_text(source->settings, "flip");
    if (given[0] && strcmp(given, "auto") != 0)
        return;
    json_object_set_new(input->values, "flip", json_string(stated[0] ? stated : "none"));
    if (source->flip_is_assumed)
        warnings_add(source->findings.warnings, WARNING_FLIP_ASSUMED);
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

static void store_path(json_t *object, const char *name, const char *path, struct source *source) {
    if (json_object_set_new(object, name, absolute_place(path)) != 0)
        warnings_add(source->findings.warnings, WARNING_PATH_NOT_STORED, name);
}

static json_t *describe_options(struct input *input) {
    json_t *described = fields_to_json(source_fields, &input->options);
    for (const struct field *field = source_fields; field->name; field++) {
        const char *text = (const char *)&input->options + field->offset;
        if (field->kind != FIELD_TEXT)
            continue;
        json_object_del(described, field->name);
        if (text[0])
            store_path(described, field->name, text, &input->source);
    }
    return described;
}

/* To the listener, and to the stored report. */
static void pass_warnings(const struct input *input, const struct source *source) {
    const json_t *found = source->findings.warnings, *codes = json_object_get(found, "warning_codes");
    for (size_t i = 0; input->listener->warn && i < json_array_size(codes); i++)
        input->listener->warn(input->listener, json_string_value(json_array_get(codes, i)),
                              json_string_value(json_array_get(json_object_get(found, "warnings"), i)));
    warnings_copy(json_object_get(input->additions, "input"), found, NULL);
}

static void describe(struct input *input) {
    const struct source_stack *stacks = input->source.stacks;
    input->additions = json_pack(
        "{s{so* so sI sI sI} s{}}", "input", "path", absolute_place(input->path), "options",
        describe_options(input), "projections", (json_int_t)stacks[STACK_PROJECTIONS].frames, "flats",
        (json_int_t)stacks[STACK_FLATS].frames, "darks", (json_int_t)stacks[STACK_DARKS].frames, "settings");
    json_object_update_new(input->additions, warnings_new());
    json_object_update_new(json_object_get(input->additions, "input"), warnings_new());
    json_object_update_new(
        json_object_get(input->additions, "input"),
        json_pack("{ss sO*}", "fingerprint", input->fingerprint.text, "chosen", input->chosen));
    pass_warnings(input, &input->source);
    /* The daemon knows only of the means that it was sent. */
    if (input->settings.flats_before >= 0)
        json_object_set_new(json_object_get(input->additions, "settings"), "flats_before",
                            json_integer(input->settings.flats_before));
}

static bool finish(struct input *input, struct error *error) {
    const int64_t flats = input->source.stacks[STACK_FLATS].frames;
    if (input->settings.flats_before > flats)
        return fail(error, STATUS_INVALID, "flats_before is %" PRId64 ", but the scan has %" PRId64 " flats",
                    input->settings.flats_before, flats);
    if (input->source.pixel_mask && (flats == 0 || !settings_use_flats(&input->settings)))
        warnings_add(input->source.findings.warnings, WARNING_PIXEL_MASK_IGNORED);
    spell_out(input->values);
    describe(input);
    return true;
}

/* A scan keeps the shifts that were found for it, unless the user asks anew or changes its frames. */
static bool reuse_alignment(struct input *input, const json_t *record, const json_t *typed_options,
                            const json_t *typed_settings, struct error *error) {
    if (!json_object_get(record, "shifts_columns") || input->settings.align != ALIGN_AUTO ||
        json_object_get(typed_settings, "align") ||
        strcmp(message_text(json_object_get(record, "input"), "fingerprint"), input->fingerprint.text) != 0 ||
        any_changes("shifts angles frames exclude_frames", json_object_get(record, "settings"), typed_options,
                    typed_settings))
        return true;
    const char *const kept[] = {"shifts_columns", "shifts_rows", "align_confidence"};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        json_object_set(input->additions, kept[i], json_object_get(record, kept[i]));
    warnings_copy(input->additions, record, "align_doubtful");
    json_object_set_new(json_object_get(input->additions, "settings"), "align", json_string("auto"));
    json_object_del(input->values, "align");
    return stored_take_shifts(record, &input->source, error);
}

static bool open_source(struct input *input, struct error *error) {
    if (input->joins_parts && !(input->parts = bruker_list_parts(input->path, error)))
        return false;
    const char *first = json_string_value(json_array_get(input->parts, 0));
    input->options.is_joined = first;
    if (!source_open(&input->source, first ? first : input->path, &input->options, error))
        return false;
    json_array_extend(input->source.findings.files, input->parts);
    return true;
}

bool input_open(struct input *input, const char *path, json_t *typed_options, json_t *typed_settings,
                struct error *error) {
    json_t *options = json_object();
    input->path = path;
    input->typed_options = json_incref(typed_options);
    input->typed_settings = json_incref(typed_settings);
    input->values = json_object();
    json_t *record = input->settings_from[0] ? read_stored(input, options, error) : NULL;
    drop_displaced(options, NULL, typed_options, typed_settings);
    json_object_update(options, typed_options);
    bool ok = (record || !input->settings_from[0]) &&
              fields_parse(source_fields, &input->options, options, "input option", error) &&
              open_source(input, error) && fingerprint_take(&input->fingerprint, &input->source, error);
    if (ok)
        gather_values(input, record, typed_options, typed_settings);
    ok = ok && source_check_needs(&input->source, input->values, error);
    json_decref(options);
    /* What the user once typed weighs as much against the files as it did then. */
    json_t *as_typed = input->chosen && json_object_get(json_object_get(record, "input"), "chosen")
                           ? input->chosen
                           : typed_settings;
    drop_displaced(NULL, input->source.settings, NULL, as_typed);
    drop_stated_axis(input);
    take_stated_flip(input);
    json_object_update_missing(input->values, input->source.settings);
    ok = ok && fields_parse(settings_table, &input->settings, input->values, "setting", error) &&
         movements_apply(&input->source, &input->settings, input->values, error) &&
         settle_values(input, typed_options, as_typed, typed_settings, error) && finish(input, error) &&
         reuse_alignment(input, record, typed_options, typed_settings, error);
    json_decref(record);
    return ok;
}

bool input_open_mask(struct input *input, const char *typed, struct error *error) {
    const char *path = typed[0] ? typed : input->stored_mask;
    if (!path[0] || strcmp(path, "none") == 0)
        return true;
    if (!volume_open_mask(&input->mask, path, error))
        return fail(error, error->status, "the mask: %s", error->text);

    store_path(json_object_get(input->additions, "input"), "mask_from", path, &input->mask);
    pass_warnings(input, &input->mask);
    return true;
}

bool input_open_volume(struct input *input, const char *path, json_t *typed_settings, struct error *error) {
    input->path = path;
    input->values = json_copy(typed_settings);
    input->typed_settings = json_copy(typed_settings);
    if (!volume_open(&input->source, path, error))
        return false;
    pass_warnings(input, &input->source);
    json_object_update_missing(input->values, input->source.settings);
    return fields_parse(settings_table, &input->settings, input->values, "setting", error);
}

void input_close(struct input *input) {
    source_close(&input->mask);
    source_close(&input->source);
    json_decref(input->values);
    json_decref(input->parts);
    json_decref(input->typed_options);
    json_decref(input->typed_settings);
    json_decref(input->chosen);
    json_decref(input->additions);
}

void input_reset(struct input *input) {
    struct input fresh = {.listener = input->listener, .joins_parts = input->joins_parts};
    memcpy(fresh.settings_from, input->settings_from, sizeof fresh.settings_from);
    input_close(input);
    *input = fresh;
}

struct range input_rows(const struct input *input) {
    const struct range rows = input->settings.rows;
    const int64_t all = input->source.rows;
    return (struct range){min64(rows.first, all - 1), rows.end < 0 ? all : min64(rows.end, all)};
}
