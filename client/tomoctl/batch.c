/* tomoctl batch: many scans in files, each to a volume, and a report of them all. */
#include <math.h>

#include "client/batch/batch.h"
#include "client/tomoctl/terminal.h"

#define AT(member) offsetof(struct batch_options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1,
     .help = "Where to write, such as 'DIR/{name}.h5'; {folder} and {path} tell scans of one name apart"},
    {"table", FIELD_TEXT, AT(table), "", .max = PATH_MAX - 1,
     .help = "A CSV file with settings for single scans: a column 'name', and one for each setting"},
    {"force", FIELD_BOOL, AT(sink.force), "false",
     .help = "Make the batch's own outputs again, even those that are up to date"},
    SINK_FIELDS(AT(sink)),
    {"one_range", FIELD_BOOL, AT(one_range), "false",
     .help = "With --output-range auto: find one range for all the scans"},
    {"watch", FIELD_BOOL, AT(watch), "false",
     .help = "Go on until a signal, and take new scans once they are complete"},
    {"settle_s", FIELD_REAL, AT(settle_s), "5", 0.1, 86400,
     .help = "For --watch: seconds for which a scan's files must not have changed"},
    {"at_once", FIELD_INTEGER, AT(lanes), "2", 1, MOST_LANES, .help = "How many scans are in hand at a time"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {"mask_from", FIELD_TEXT, AT(mask_from), "", .max = PATH_MAX - 1,
     .help = "Keep voxels at zero where this volume is zero"},
    {"reconnect_s", FIELD_REAL, AT(reconnect_s), "auto", 0, 1e9,
     .help = "Seconds to wait for a daemon that goes away; auto is 120 if it has state, else 0, and with "
             "--watch for ever"},
    {"stage", FIELD_CHOICE, AT(stage), "all",
     .choices = (const char *const[]){"all", "list", "ranges", "volumes", "report", NULL},
     .help = "Do only one part, as on a cluster; list prints the scans as JSON"},
    {"known_range", FIELD_INTERVAL, AT(known_range), "none", -1e30, 1e30,
     .help = "For --one-range: the range, if it is known, as from --stage list"},
    {0},
};

static const char *find_misuse(const struct batch *batch) {
    const struct batch_options *options = &batch->options;
    if (!options->output[0])
        return "the output is missing";
    if (options->watch && options->stage != STAGE_ALL)
        return "--watch does not go with --stage";
    return options->one_range && !isinf(batch->flags->input.settings.output_range.low)
               ? "--one-range needs --output-range auto, and --output-type uint8 or uint16"
               : NULL;
}

static bool run(struct call *call, struct error *error) {
    struct upload flags = {0};
    struct batch batch = {.flags = &flags, .listener = &terminal, .say = say};
    struct flag_group groups[] = {
        {"Output:", option_fields, &batch.options, NULL}, UPLOAD_FLAG_GROUPS(&flags), {0}};
    if (!upload_parse(&flags, call, groups) || !command_check(call, find_misuse(&batch)))
        return false;
    batch.operands = call->inputs;
    batch.operand_count = call->input_count;
    batch.typed_options = groups[UPLOAD_OPTIONS].given;
    batch.typed_settings = groups[UPLOAD_SETTINGS].given;
    command_catch_signals();
    const bool ok = batch_run(&batch, error);
    json_t *list = ok && batch.options.stage == STAGE_LIST ? batch_describe(&batch) : NULL;
    const bool printed =
        !list || print_json(list) || fail(error, STATUS_INVALID, "JSON cannot hold a path that is not UTF-8");
    batch_close(&batch);
    return ok && printed;
}

const struct command batch_command = {
    "batch", "INPUT... -o 'DIR/{name}.h5' [OPTION]...",
    "Reconstruct the scans in files, folders and patterns, and write a report", run};
