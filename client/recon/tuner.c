#include "client/recon/tuner.h"

#include <string.h>

#include "client/formats/record.h"
#include "client/recon/recon.h"
#include "client/recon/survey.h"
#include "proto/plan/flip.h"

static bool is_same(const json_t *one, const json_t *other) {
    return one == other || json_equal(one, other);
}

static void replace(json_t **kept, json_t *value) {
    json_decref(*kept);
    *kept = value;
}

/* ---- Choosing */

/* Whether the last survey would have come out the same with this setting changed. */
static bool survey_is_blind_to(const struct tuner *tuner, const struct field *field, const json_t *typed) {
    const struct input *input = &tuner->upload.input;
    const struct settings *settings = &input->settings;
    if (strcmp(field->name, "center") == 0)
        return tuner->keeps_calibration || (!isnan(settings->detector_roll) && !isnan(settings->axis_tilt) &&
                                            settings->align != ALIGN_AUTO);
    if (strncmp(field->name, "rings", strlen("rings")) == 0 &&
        (strcmp(message_text(input->typed_settings, "rings"), "auto") == 0 ||
         strcmp(message_text(typed, "rings"), "auto") == 0))
        return false;
    /* Phase retrieval needs a pixel size, which here is only a unit. */
    const bool is_only_unit = strcmp(field->name, "pixel_size") == 0 &&
                              geometry_for(settings, input->source.poses) == GEOMETRY_PARALLEL &&
                              input->source.movement_count == 0 &&
                              !json_object_get(input->source.settings, "beam");
    /* A typed setting may displace other stored ones. */
    return (field->flags & NOT_FOR_SURVEY || is_only_unit) && !input->settings_from[0];
}

static bool survey_serves(const struct tuner *tuner, const json_t *options, const json_t *typed) {
    const struct input *input = &tuner->upload.input;
    bool serves = tuner->surveyed && json_equal(options, input->typed_options);
    for (const struct field *field = settings_table; serves && field->name; field++)
        serves = is_same(json_object_get(typed, field->name),
                         json_object_get(input->typed_settings, field->name)) ||
                 survey_is_blind_to(tuner, field, typed);
    return serves;
}

static json_t *describe_pixels(const struct input *input) {
    static const char *const names[] = {"values",  "white",  "flats_before", "normalize",
                                        "zingers", "checks", "bad_frames"};
    json_t *key = json_pack("{sO sO* sO*}", "options", input->typed_options, "left_out",
                            json_object_get(input->additions, "left_out"), "all",
                            input->source.shifts_columns ? input->typed_settings : NULL);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_object_set(key, names[i], json_object_get(input->typed_settings, names[i]));
    return key;
}

/* Takes what the input and a report, which may be NULL, say of an automatic centre. */
static void keep_center(struct tuner *tuner, const json_t *report) {
    struct input *input = &tuner->upload.input;
    const json_t *settings = report ? json_object_get(report, "settings") : input->values;
    replace(&tuner->center,
            json_pack("{s{sO* sO*} sO*}", "settings", "center", json_object_get(settings, "center"),
                      "center_rows", json_object_get(settings, "center_rows"), "center_confidence",
                      json_object_get(report ? report : input->additions, "center_confidence")));
    json_object_update_new(tuner->center, warnings_new());
    warnings_copy(tuner->center, report, "center_doubtful");
    warnings_copy(tuner->center, input->additions, "center_doubtful");
    warnings_drop(input->additions, "center_doubtful");
    json_object_del(input->additions, "center_confidence");
    replace(&tuner->center_key, json_incref(json_object_get(input->values, "beam_hardening")));
}

static bool survey(struct tuner *tuner, json_t *options, json_t *typed, struct error *error) {
    struct input *input = &tuner->upload.input;
    holding_drop_band(&tuner->holding, &tuner->upload);
    holding_advance(&tuner->holding);
    if (tuner->holding.state != WHOLE_HELD) /* it may be reading the source */
        holding_drop_whole(&tuner->holding);
    replace(&tuner->surveyed, NULL);
    replace(&tuner->center, NULL);
    input_reset(input);
    tuner->surveys++;
    if (!input_open(input, tuner->path, options, typed, error))
        return false;
    replace(&tuner->description, survey_describe(input));
    json_object_del(tuner->description, "pixel_size"); /* which may change without a survey */
    if (!survey_input(input, false, error))
        return false;
    if ((tuner->is_calibrated = json_object_get(input->additions, "center_confidence"))) {
        keep_center(tuner, NULL);
        json_object_del(input->values, "center");
    }
    tuner->surveyed = json_copy(input->values);
    json_t *key = describe_pixels(input);
    if (!json_equal(key, tuner->pixels_key))
        holding_drop_whole(&tuner->holding);
    replace(&tuner->pixels_key, key);
    return true;
}

/* Brings the input's values to what a survey with these settings would have left. */
static bool retype(struct tuner *tuner, const json_t *typed, struct error *error) {
    struct input *input = &tuner->upload.input;
    replace(&input->values, json_copy(tuner->surveyed));
    for (const struct field *field = settings_table; field->name; field++) {
        json_t *value = json_object_get(typed, field->name);
        if (is_same(value, json_object_get(input->typed_settings, field->name)))
            continue;
        json_object_del(input->values, field->name);
        json_object_set(input->values, field->name,
                        value ? value : json_object_get(input->source.settings, field->name));
    }
    return fields_parse(settings_table, &tuner->extent.settings, input->values, "setting", error);
}

bool tuner_choose(struct tuner *tuner, json_t *options, json_t *settings, struct error *error) {
    /* A slip of the finger should not cost the survey. */
    return fields_parse(settings_table, &(struct settings){0}, settings, "setting", error) &&
           (survey_serves(tuner, options, settings) || survey(tuner, options, settings, error)) &&
           retype(tuner, settings, error);
}

/* ---- Cutting */

static bool wants_center(const struct tuner *tuner) {
    return isnan(tuner->extent.settings.center) && !tuner->upload.input.source.poses;
}

static bool find_center(struct tuner *tuner, struct error *error) {
    struct input *input = &tuner->upload.input;
    if (tuner->center && (tuner->is_calibrated ||
                          is_same(tuner->center_key, json_object_get(input->values, "beam_hardening"))))
        return true;
    holding_drop_band(&tuner->holding, &tuner->upload);
    tuner->upload.is_windowed = false;
    json_t *report = recon_find_center(&tuner->upload, error);
    if (!report)
        return false;
    keep_center(tuner, report);
    json_decref(report);
    return true;
}

/* The settings of the cut's job, as a new object; or NULL. */
static json_t *values_for(struct tuner *tuner, struct cut *cut, json_t *changes, struct error *error) {
    struct upload *upload = &tuner->upload;
    struct extent *extent = &tuner->extent;
    const struct recipe *recipe = &upload->needs.recipe;
    json_t *values = json_copy(upload->input.values);
    if (wants_center(tuner) && tuner->center)
        json_object_update(values, json_object_get(tuner->center, "settings"));
    json_object_update(values, changes);
    if (upload_plan(upload, values, error)) {
        extent->frames = recipe->scan.frames;
        extent->columns = recipe->scan.columns;
        extent->slices_are_rows = geometry_of(recipe)->slices_are_rows;
        extent->levels =
            extent->slices_are_rows ? recipe->settings.rows : flip_slices(recipe, recipe->slices);
        if (cut_apply(cut, extent, values, error))
            return values;
    }
    json_decref(values);
    return NULL;
}

/* By the cut, and not by the centre's job, since this sizes a private daemon. */
static bool connect_for(struct tuner *tuner, struct cut cut, json_t *changes, struct error *error) {
    json_t *values = values_for(tuner, &cut, changes, error);
    const bool ok = values && upload_plan_with_daemon(&tuner->upload, values, error);
    json_decref(values);
    return ok;
}

json_t *tuner_cut(struct tuner *tuner, struct cut *cut, json_t *changes, const struct cut_reader *reader,
                  struct error *error) {
    struct upload *upload = &tuner->upload;
    struct crew crew = CREW_INIT(upload->input.listener);
    if ((!upload->client && !connect_for(tuner, *cut, changes, error)) ||
        (wants_center(tuner) && !find_center(tuner, error)))
        return NULL;
    json_t *values = values_for(tuner, cut, changes, error);
    tomod_job *job = values ? holding_open_job(&tuner->holding, upload, values,
                                               cut->kind == CUT_XY && cut->picked < 0, &crew, error)
                            : NULL;
    json_t *report = cut_read_job(job, cut, reader, &crew, error);
    json_decref(values);
    if (!tuner->holding.has_band)
        upload_close_scan(upload);
    if (report)
        record_add(report, upload->input.additions);
    if (report && wants_center(tuner))
        record_add(report, tuner->center);
    return report;
}

void tuner_disconnect(struct tuner *tuner) {
    holding_drop_band(&tuner->holding, &tuner->upload);
    holding_drop_whole(&tuner->holding);
    tuner->holding.not_before_s = 0;
    tomod_disconnect(tuner->upload.client);
    tuner->upload.client = NULL;
}

void tuner_close(struct tuner *tuner) {
    tuner_disconnect(tuner);
    upload_close(&tuner->upload);
    json_t *kept[] = {tuner->surveyed, tuner->description, tuner->pixels_key, tuner->center,
                      tuner->center_key};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        json_decref(kept[i]);
}
