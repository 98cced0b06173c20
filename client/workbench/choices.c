#include "client/workbench/choices.h"

#include <string.h>

#include "client/formats/draft.h"
#include "client/formats/fence.h"
#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/recon/input.h"

/* Without its last slash. */
static void folder_holding(const char *scan, char folder[PATH_MAX]) {
    struct place place;
    place_parse(&place, scan, "");
    folder_of(place.file, folder);
    folder[strlen(folder) - 1] = 0;
}

bool choices_place(char path[PATH_MAX], const char *scan, struct error *error) {
    char folder[PATH_MAX], typed[PATH_MAX];
    folder_holding(scan, folder);
    memcpy(typed, path, sizeof typed);
    if (!typed[0])
        return fail(error, STATUS_INVALID, "the file has no name");
    if (typed[0] != '/' && snprintf(path, PATH_MAX, "%s/%s", folder, typed) >= PATH_MAX)
        return fail(error, STATUS_INVALID, "the path is too long");
    return fence_check(path, error);
}

static bool copy_texts(json_t *copy, json_t *given, struct error *error) {
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value) {
        if (!json_is_string(value))
            return fail(error, STATUS_INVALID, "%s must be given as text", name);
        json_object_set_new(copy, name, json_copy(value));
    }
    return true;
}

bool choices_take(struct choices *choices, json_t *settings, json_t *options, const char *scan,
                  struct error *error) {
    char folder[PATH_MAX];
    *choices = (struct choices){json_object(), json_object()};
    if (!copy_texts(choices->settings, settings, error) || !copy_texts(choices->options, options, error))
        return false;
    folder_holding(scan, folder);
    for (const struct field *field = source_fields; field->name; field++)
        if (field->kind == FIELD_TEXT && message_text(options, field->name)[0])
            json_object_set_new(choices->options, field->name,
                                input_place_in(folder, message_text(options, field->name)));
    return fields_parse(settings_table, &(struct settings){0}, choices->settings, "setting", error) &&
           fields_parse(source_fields, &(struct source_options){0}, choices->options, "input option", error);
}

void choices_free(struct choices *choices) {
    json_decref(choices->settings);
    json_decref(choices->options);
}

bool choices_save(const struct choices *choices, const char *path, bool force, struct error *error) {
    if (!has_suffix(path, ".json"))
        return fail(error, STATUS_INVALID, "the name of a file of settings must end in .json");
    struct draft draft = {0};
    json_t *record =
        json_pack("{si sO s{sO sO}}", "format_version", RECORD_VERSION, "settings", choices->settings,
                  "input", "options", choices->options, "chosen", choices->settings);
    const bool ok = draft_begin(&draft, path, NULL, force, error) &&
                    (json_dump_file(record, draft.path, JSON_INDENT(2)) == 0 ||
                     fail(error, STATUS_SYSTEM, "cannot write %s: %m", path)) &&
                    draft_publish(&draft, error);
    draft_discard(&draft);
    json_decref(record);
    return ok;
}

/* Of a value that field_set takes. */
static json_t *as_text(const json_t *value) {
    if (json_is_array(value))
        return json_sprintf("%s:%s", record_value_text(json_array_get(value, 0)).text,
                            record_value_text(json_array_get(value, 1)).text);
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "true" : "false");
    return json_string(json_is_string(value) ? json_string_value(value) : record_value_text(value).text);
}

static json_t *texts_of(const struct field *table, const json_t *values, bool with_defaults) {
    json_t *texts = json_object();
    for (const struct field *field = table; field->name; field++) {
        const json_t *value = json_object_get(values, field->name);
        json_t *text = value && !json_is_null(value) ? as_text(value) : NULL;
        if (text && (with_defaults || strcmp(json_string_value(text), field->fallback) != 0))
            json_object_set(texts, field->name, text);
        json_decref(text);
    }
    return texts;
}

json_t *choices_load(const char *path, struct error *error) {
    json_t *record = record_read(path, error), *loaded = NULL;
    const json_t *chosen = stored_choices(record);
    json_t *settings = json_object_get(record, "settings");
    if (record && fields_parse(settings_table, &(struct settings){0}, settings, "setting", error))
        loaded = json_pack(
            "{so so}", "settings", texts_of(settings_table, chosen ? chosen : settings, chosen), "options",
            texts_of(source_fields, json_object_get(json_object_get(record, "input"), "options"), false));
    json_object_update_new(loaded, warnings_new());
    if (loaded && message_text(json_object_get(record, "input"), "mask_from")[0])
        warnings_add(loaded, WARNING_MASK_LEFT_OUT);
    json_decref(record);
    return loaded;
}

static json_t *describe_table(const struct field *table) {
    static const char *const kinds[] = {
        [FIELD_BOOL] = "bool",     [FIELD_INTEGER] = "integer", [FIELD_REAL] = "real",
        [FIELD_LENGTH] = "length", [FIELD_ENERGY] = "energy",   [FIELD_CHOICE] = "choice",
        [FIELD_TEXT] = "text",     [FIELD_RANGE] = "range",     [FIELD_INTERVAL] = "interval"};
    json_t *rows = json_array();
    for (const struct field *field = table; field->name; field++) {
        json_t *choices = field->choices ? json_array() : NULL;
        for (const char *const *choice = field->choices; choice && *choice; choice++)
            json_array_append_new(choices, json_string(*choice));
        json_array_append_new(rows,
                              json_pack("{ss ss ss ss sf sf so* ss* ss* ss*}", "name", field->name, "kind",
                                        kinds[field->kind], "default", field->fallback, "help", field->help,
                                        "min", field->min, "max", field->max, "choices", choices, "section",
                                        field->section, "follows", field->follows, "word", field->word));
    }
    return rows;
}

json_t *form_describe(void) {
    return json_pack("{so so}", "settings", describe_table(settings_table), "options",
                     describe_table(source_fields));
}
