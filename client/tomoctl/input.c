#include "client/tomoctl/input.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/angles.h"
#include "client/formats/record.h"
#include "client/tomoctl/command.h"

const struct field input_fields[] = {
    {"settings_from", FIELD_TEXT, offsetof(struct input, settings_from), "", .max = PATH_MAX - 1,
     .help = "Take the settings and input flags stored with this volume; flags typed here override them"},
    {0},
};

/* A stored value gives way not only to its own flag, but to one that takes its place. */
static void drop_displaced(json_t *stored, const json_t *typed_options, const json_t *typed_settings) {
    static const struct {
        const char *typed, *displaced;
    } rules[] = {
        {"angles", "angles_inclusive"},
        {"flats", "white"},
        {"flats", "flats_before"},
        {"center", "center_rows"},
        {"bin", "size"},
        {"columns", "size"},
        {"columns", "weighting"},
        {"output_type", "output_range"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (json_object_get(typed_options, rules[i].typed) || json_object_get(typed_settings, rules[i].typed))
            json_object_del(stored, rules[i].displaced);
}

/* Checks what is stored, and fills the two objects with it. */
static bool take_stored(struct input *input, json_t *options, json_t *settings, struct error *error) {
    json_t *record = record_read(input->settings_from, error);
    if (!record)
        return false;
    json_object_update(options, json_object_get(json_object_get(record, "input"), "options"));
    json_object_update(settings, json_object_get(record, "settings"));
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

static void describe(struct input *input) {
    const json_t *found = input->source.findings.warnings;
    json_t *warnings = json_array();
    for (size_t i = 0; i < json_array_size(found); i++) {
        say("warning: %s", json_string_value(json_array_get(found, i)));
        json_array_append_new(warnings, json_string(json_string_value(json_array_get(found, i))));
    }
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
    drop_displaced(options, typed_options, typed_settings);
    drop_displaced(input->values, typed_options, typed_settings);
    json_object_update(options, typed_options);
    json_object_update(input->values, typed_settings);
    ok = ok && fields_parse(source_fields, &input->options, options, "input option", error) &&
         source_open(&input->source, path, &input->options, error);
    json_decref(options);
    json_object_update_missing(input->values, input->source.settings);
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

void input_close(struct input *input) {
    source_close(&input->source);
    json_decref(input->values);
    json_decref(input->additions);
}

struct range input_rows(const struct input *input) {
    const struct range rows = input->settings.rows;
    const int64_t all = input->source.rows;
    return (struct range){min64(rows.first, all - 1), rows.end < 0 ? all : min64(rows.end, all)};
}
