/* tomoctl center: prints a scan's rotation centre, or tries many on one row. */
#include <math.h>
#include <string.h>

#include "client/recon/survey.h"
#include "client/tomoctl/sweep.h"

struct options {
    bool json, force;
    struct interval sweep;
    double step;
    char output[PATH_MAX];
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"json", FIELD_BOOL, AT(json), "false", .help = "Print the result as JSON"},
    {"sweep", FIELD_INTERVAL, AT(sweep), "none", -MAX_COLUMNS, 2 * MAX_COLUMNS,
     .help = "Reconstruct the middle one of --rows with each centre from LOW up to and with HIGH"},
    {"step", FIELD_REAL, AT(step), "0.5", 1e-3, MAX_COLUMNS, .help = "Columns between a sweep's centres"},
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1,
     .help = "For a sweep: NAME.h5, NAME.tif, NAME.zarr, a folder for a TIFF per centre, or NAME.png"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing output"},
    {0},
};

/* What else a calibration has found. */
static const struct {
    const char *name, *confidence;
} others[] = {{"detector_roll", "detector_roll_confidence"}, {"axis_tilt", "axis_tilt_confidence"}};

static void print_as_json(const json_t *report, const json_t *additions) {
    const json_t *settings = json_object_get(report, "settings");
    json_t *result = json_pack("{sO sO* sO*}", "center", json_object_get(settings, "center"),
                               "center_confidence", json_object_get(report, "center_confidence"),
                               "center_rows", json_object_get(settings, "center_rows"));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (json_object_set(result, others[i].confidence, json_object_get(additions, others[i].confidence)) ==
            0)
            json_object_set(result, others[i].name, json_object_get(settings, others[i].name));
    const char *const of_shifts[] = {"align_confidence", "shifts_columns", "shifts_rows"};
    for (size_t i = 0; i < COUNT_OF(of_shifts); i++)
        json_object_set(result, of_shifts[i], json_object_get(additions, of_shifts[i]));
    json_object_update_new(result, warnings_new());
    warnings_copy(result, report, NULL);
    warnings_copy(result, json_object_get(additions, "input"), NULL);
    print_json(result);
}

static void print_as_text(const json_t *report, const json_t *additions) {
    const json_t *settings = json_object_get(report, "settings");
    const char *rows = message_text(settings, "center_rows");
    say("confidence %.2f of 1, from rows %s", json_number_value(json_object_get(report, "center_confidence")),
        strcmp(rows, "auto") == 0 ? "all over the detector" : rows);
    printf("%.2f\n", json_number_value(json_object_get(settings, "center")));
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        const json_t *confidence = json_object_get(additions, others[i].confidence);
        if (!confidence)
            continue;
        say("confidence %.2f of 1 in %s", json_number_value(confidence), others[i].name);
        printf("%s %.3f\n", others[i].name, json_number_value(json_object_get(settings, others[i].name)));
    }
}

static bool find_center(struct upload *upload, const struct options *options, struct error *error) {
    json_t *report = recon_find_center(upload, error);
    if (!report)
        return false;
    warnings_copy(report, upload->input.additions, NULL);
    say_warnings(report);
    (options->json ? print_as_json : print_as_text)(report, upload->input.additions);
    json_decref(report);
    return true;
}

static bool try_centers(struct tuner *tuner, const struct options *options, const struct flag_group *groups,
                        struct error *error) {
    char vary[128];
    struct sweep sweep;
    snprintf(vary, sizeof vary, "center=%.17g:%.17g:%.17g", options->sweep.low, options->sweep.high,
             options->step);
    json_t *report = sweep_parse(&sweep, vary, error) ? sweep_and_tell(tuner, groups, &sweep, options->output,
                                                                       options->force, !options->json, error)
                                                      : NULL;
    const bool ok = report;
    if (ok && options->json)
        print_json(json_pack("{sO}", "sweep_centers", json_object_get(report, "sweep_centers")));
    json_decref(report);
    json_decref(sweep.values);
    return ok;
}

static const char *find_misuse(const struct options *options, const struct flag_group *groups) {
    const json_t *center = json_object_get(groups[UPLOAD_SETTINGS].given, "center");
    if (center && !isnan(((const struct settings *)groups[UPLOAD_SETTINGS].target)->center))
        return "this command finds the centre, so it does not take --center";
    if (isnan(options->sweep.low))
        return options->output[0] || json_object_get(groups[0].given, "step")
                   ? "-o and --step need --sweep LOW:HIGH"
                   : NULL;
    return !options->output[0] ? "a sweep needs an output"
           : (options->sweep.high - options->sweep.low) / options->step + 1e-6 >= MAX_SWEEP
               ? "a sweep has at most 10000 centres: raise --step"
               : NULL;
}

static bool run(struct call *call, struct error *error) {
    struct options options;
    struct tuner tuner = {.upload.input.listener = &terminal};
    struct upload *upload = &tuner.upload;
    struct flag_group groups[] = {
        {"Options:", option_fields, &options, NULL}, UPLOAD_FLAG_GROUPS(upload), {0}};
    bool ok = upload_parse(upload, call, groups) && command_check(call, find_misuse(&options, groups));
    tuner.path = call->input;
    command_catch_signals();
    if (ok && options.output[0])
        ok = try_centers(&tuner, &options, groups, error);
    else if (ok)
        ok = input_open(&upload->input, call->input, groups[UPLOAD_OPTIONS].given,
                        groups[UPLOAD_SETTINGS].given, error) &&
             survey_input(&upload->input, true, error) && find_center(upload, &options, error);
    tuner_close(&tuner);
    return ok;
}

const struct command center_command = {"center", "INPUT [--sweep LOW:HIGH -o OUTPUT] [OPTION]...",
                                       "Print a scan's rotation centre, or try many on one row", run};
