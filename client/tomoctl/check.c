/* tomoctl check: what a scan is, and what is wrong with it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/recon/survey.h"
#include "client/tomoctl/terminal.h"

struct options {
    bool json;
};

static const struct field option_fields[] = {
    {"json", FIELD_BOOL, offsetof(struct options, json), "false", .help = "Print the result as JSON"},
    {0},
};

static double number(const json_t *result, const char *name) {
    return json_number_value(json_object_get(result, name));
}

static void print_trajectory(const json_t *result) {
    const json_t *shift = json_object_get(result, "largest_shift");
    const double columns = json_number_value(json_array_get(shift, 0)),
                 rows = json_number_value(json_array_get(shift, 1));
    if (number(result, "axis_tilt") != 0)
        printf("axis tilt    %.4g degrees\n", number(result, "axis_tilt"));
    if (strtod(message_text(result, "helix_pitch"), NULL) != 0)
        printf("helix pitch  %s\n", message_text(result, "helix_pitch"));
    if (number(result, "detector_roll") != 0)
        printf("roll         %.4g degrees\n", number(result, "detector_roll"));
    if (columns > 0 || rows > 0)
        printf("shifts       up to %.3g columns and %.3g rows\n", columns, rows);
}

static void print_result(const json_t *result) {
    printf("projections  %.0f of %.0f rows x %.0f columns, %s %s\n", number(result, "projections"),
           number(result, "rows"), number(result, "columns"), message_text(result, "pixel_type"),
           message_text(result, "values"));
    printf("flats        %.0f\ndarks        %.0f\n", number(result, "flats"), number(result, "darks"));
    const bool has_poses = json_is_true(json_object_get(result, "poses"));
    printf("angles       %.6g to %.6g degrees, %s\n", number(result, "first_angle_deg"),
           number(result, "last_angle_deg"), has_poses ? "from the poses" : message_text(result, "rotation"));
    printf("beam         %s", message_text(result, "beam"));
    if (strcmp(message_text(result, "beam"), "cone") == 0 && !has_poses)
        printf(", source to axis %s, to detector %s", message_text(result, "source_axis"),
               message_text(result, "source_detector"));
    printf("\npixel size   %s\nflip         %s\n", message_text(result, "pixel_size"),
           message_text(result, "flip"));
    print_trajectory(result);
    if (json_object_get(result, "center")) {
        printf("centre       %.2f", number(result, "center"));
        if (json_object_get(result, "center_confidence"))
            printf(", with a confidence of %.2f", number(result, "center_confidence"));
        printf("\nweighting    %s\n", message_text(result, "weighting"));
    }
    const json_t *texts = json_object_get(result, "warnings"),
                 *codes = json_object_get(result, "warning_codes");
    printf("\n%s", json_array_size(texts) == 0 ? "No findings.\n" : "");
    for (size_t i = 0; i < json_array_size(texts); i++)
        printf("%s: %s\n", json_string_value(json_array_get(codes, i)),
               json_string_value(json_array_get(texts, i)));
}

/* What was found is printed even if the centre's job fails, since it may be the reason. */
static bool check(struct upload *upload, const struct options *options, struct error *error) {
    json_t *result = survey_describe(&upload->input);
    if (!survey_input(&upload->input, false, error)) {
        json_decref(result);
        return false;
    }
    warnings_copy(result, upload->input.additions, NULL);
    json_object_set(result, "left_out", json_object_get(upload->input.additions, "left_out"));
    json_t *report = recon_find_center(upload, error);
    const json_t *settings = json_object_get(report, "settings");
    json_object_set(result, "center", json_object_get(settings, "center"));
    json_object_set(result, "center_confidence", json_object_get(report, "center_confidence"));
    json_object_set(result, "weighting", json_object_get(settings, "weighting"));
    warnings_copy(result, report, NULL);
    if (options->json)
        print_json(json_incref(result));
    else
        print_result(result);
    const bool ok = report;
    json_decref(report);
    json_decref(result);
    return ok;
}

static bool run(struct call *call, struct error *error) {
    struct options options;
    struct listener listener = terminal;
    listener.warn = NULL; /* the files' warnings are printed with the rest */
    struct upload upload = {.input.listener = &listener};
    struct flag_group groups[] = {
        {"Options:", option_fields, &options, NULL}, UPLOAD_FLAG_GROUPS(&upload), {0}};
    bool ok = upload_parse(&upload, call, groups) &&
              input_open(&upload.input, call->input, groups[UPLOAD_OPTIONS].given,
                         groups[UPLOAD_SETTINGS].given, error);
    command_catch_signals();
    ok = ok && check(&upload, &options, error);
    upload_close(&upload);
    return ok;
}

const struct command check_command = {"check", "INPUT [OPTION]...",
                                      "Print what a scan is, and what is wrong with it", run};
