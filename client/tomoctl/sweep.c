/* tomoctl sweep: one slice for each value of a setting. */
#include "client/tomoctl/sweep.h"

struct options {
    char vary[4096], output[PATH_MAX];
    bool force, json;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"vary", FIELD_TEXT, AT(vary), "", .max = 4095,
     .help = "A setting and its values, as NAME=A,B,C or NAME=LOW:HIGH:STEP. Put ; between values that have "
             "commas"},
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1,
     .help = "NAME.png for a labelled contact sheet; or a stack: NAME.h5, .tif, .zarr, .nrrd, or a folder"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing output"},
    {"json", FIELD_BOOL, AT(json), "false", .help = "Print the report as JSON"},
    {0},
};

static void say_all_warnings(const json_t *report) {
    say_warnings(json_object_get(report, "input"));
    say_warnings(report);
}

json_t *sweep_and_tell(struct tuner *tuner, const struct flag_group *groups, const struct sweep *sweep,
                       const char *output, bool force, bool lists, struct error *error) {
    static struct listener listener;
    json_t *report;
    listener = terminal;
    listener.warn = NULL; /* each survey would say the same again */
    tuner->upload.input.listener = &listener;
    if (!sweep_run(tuner, groups[UPLOAD_OPTIONS].given, groups[UPLOAD_SETTINGS].given, sweep, output,
                   (struct sink_options){.force = force}, &report, error)) {
        say_warnings(json_object_get(tuner->upload.input.additions, "input"));
        return NULL;
    }
    say_all_warnings(report);
    for (size_t i = 0; lists && i < json_array_size(sweep->values); i++)
        printf("slice %zu: %s %s\n", i, message_text(json_object_get(report, "sweep"), "setting"),
               json_string_value(json_array_get(sweep->values, i)));
    return report;
}

static const char *find_misuse(const struct options *options, const struct flag_group *groups,
                               struct sweep *sweep, struct error *error) {
    if (!options->vary[0] || !options->output[0])
        return options->vary[0] ? "the output is missing" : "--vary is missing";
    if (!sweep_parse(sweep, options->vary, error))
        return error->text;
    return json_object_get(groups[UPLOAD_SETTINGS].given, sweep->field->name)
               ? "the setting that varies has a flag of its own too: leave that out"
               : NULL;
}

static bool run(struct call *call, struct error *error) {
    struct options options;
    struct tuner tuner = {0};
    struct sweep sweep = {0};
    struct flag_group groups[] = {
        {"Options:", option_fields, &options, NULL}, UPLOAD_FLAG_GROUPS(&tuner.upload), {0}};
    bool ok = upload_parse(&tuner.upload, call, groups) &&
              command_check(call, find_misuse(&options, groups, &sweep, error));
    tuner.path = call->input;
    command_catch_signals();
    json_t *report =
        ok ? sweep_and_tell(&tuner, groups, &sweep, options.output, options.force, !options.json, error)
           : NULL;
    if ((ok = report) && options.json)
        print_json(json_incref(report));
    json_decref(report);
    json_decref(sweep.values);
    tuner_close(&tuner);
    return ok;
}

const struct command sweep_command = {"sweep", "INPUT --vary NAME=A,B,C -o OUTPUT [OPTION]...",
                                      "Reconstruct the middle slice with each value of a setting", run};
