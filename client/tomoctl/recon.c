/* tomoctl recon: a scan in files to a volume in files. */
#include <math.h>
#include <string.h>

#include "client/recon/axis.h"
#include "client/recon/download.h"
#include "client/tomoctl/cone.h"

struct options {
    char output[PATH_MAX], mask_from[PATH_MAX];
    bool force, quiet;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1,
     .help = "NAME.h5, NAME.tif, NAME.zarr, a folder for a TIFF per slice, or NAME.png for the middle slice"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing output"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {"mask_from", FIELD_TEXT, AT(mask_from), "", .max = PATH_MAX - 1,
     .help = "Keep voxels at zero where this volume is zero: HDF5 or TIFF, of one slice or of all; or none"},
    {0},
};

/* Makes the centre a setting, and has the stored report say how it was found. */
static bool settle_center(struct upload *upload, struct error *error) {
    struct input *input = &upload->input;
    json_t *report = axis_find(upload, error);
    if (!report)
        return false;
    const json_t *settings = json_object_get(report, "settings"),
                 *warnings = json_object_get(report, "warnings");
    json_object_set(input->values, "center", json_object_get(settings, "center"));
    json_object_set(input->values, "center_rows", json_object_get(settings, "center_rows"));
    json_object_set(input->additions, "center_confidence", json_object_get(report, "center_confidence"));
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (strstr(json_string_value(json_array_get(warnings, i)), "centre")) /* the others come again */
            json_array_append(json_object_get(input->additions, "warnings"), json_array_get(warnings, i));
    json_decref(report);
    return true;
}

/* The daemon would find the centre in a streamed scan's first window, whose rows may be above the sample.
 * Files can be read in any order, so then the middle rows go first, by themselves. A cone's always do, or the
 * window would have to reach from the first slice's rows to them. */
static bool open_job(struct upload *upload, struct error *error) {
    struct input *input = &upload->input;
    /* Each band of rows costs a pass over whole frames, so such a scan gets the widest window that fits. */
    const bool wide = input->source.stacks[STACK_PROJECTIONS].whole_frames;
    upload->most_rows = range_count(cone_rows(input));
    upload->spread_rows = cone_spread_rows(input, cone_rows(input));
    if (isnan(input->settings.center)) {
        const bool apart = axis_rows_are_stated(input) || input->settings.beam == BEAM_CONE;
        if (!apart && !upload_open_streamed(upload, input->values, wide, error))
            return false;
        if (!apart && upload_holds_job(upload))
            return true;
        if (!settle_center(upload, error))
            return false;
    }
    return upload_open_streamed(upload, input->values, wide, error);
}

static bool reconstruct(struct upload *upload, const struct options *options, double start,
                        struct error *error) {
    struct crew crew = CREW_INIT;
    struct sink sink;
    if (!input_open_mask(&upload->input, options->mask_from, error) ||
        !source_check_output(&upload->input.source, options->output, error) ||
        !source_check_output(&upload->input.mask, options->output, error))
        return false;
    command_catch_signals();
    bool ok = sink_open(&sink, options->output, options->force, error) && open_job(upload, error) &&
              upload_apply_mask(upload, error);
    if (ok) {
        sink.additions = upload->input.additions;
        sender_start(&upload->sender, upload->job, &crew);
        ok = download_job(upload->job, &sink, &crew, error);
    }
    if (ok)
        download_summarise(&sink, now_s() - start, options->quiet);
    sink_close(&sink);
    return ok;
}

static int run(const struct command *command, int argc, char **argv) {
    const double start = now_s();
    struct options options;
    struct upload upload = {0};
    struct flag_group groups[] = {
        {"Output:", option_fields, &options, NULL}, UPLOAD_FLAG_GROUPS(&upload), {0}};
    struct command_line line = {.groups = groups};
    struct error error;
    int status = upload_parse(&upload, command, &line, argc, argv);
    if (status == KEEP_GOING && !options.output[0])
        status = command_misused(command, "the output is missing");
    if (status == KEEP_GOING)
        status = command_result(input_open(&upload.input, line.operands[0], groups[UPLOAD_OPTIONS].given,
                                           groups[UPLOAD_SETTINGS].given, &error) &&
                                    reconstruct(&upload, &options, start, &error),
                                &error);
    upload_close(&upload);
    flags_free(&line);
    return status;
}

const struct command recon_command = {"recon", "INPUT -o OUTPUT [OPTION]...",
                                      "Reconstruct a scan's files to a volume", run};
