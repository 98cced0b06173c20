/* tomoctl recon: a scan in files to a volume in files. */
#include <string.h>

#include "client/formats/name_pattern.h"
#include "client/tomoctl/terminal.h"

struct options {
    char output[PATH_MAX], mask_from[PATH_MAX];
    struct sink_options sink;
    double reconnect_s;
    bool quiet, json;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = SINK_OUTPUTS},
    {"force", FIELD_BOOL, AT(sink.force), "false", .help = "Replace an existing output"},
    SINK_FIELDS(AT(sink)),
    {"json", FIELD_BOOL, AT(json), "false", .help = "Print the report as JSON"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {"mask_from", FIELD_TEXT, AT(mask_from), "", .max = PATH_MAX - 1,
     .help = "Keep voxels at zero where this volume is zero: HDF5 or TIFF, of one slice or of all; or none"},
    {"reconnect_s", FIELD_REAL, AT(reconnect_s), "auto", 0, 1e9,
     .help = "Seconds to wait for a daemon that goes away; auto is 120 if it has state, and otherwise 0"},
    {0},
};

/* The Fourier method takes no longer than the direct sums of this many voxels for each detector column. */
#define FOURIER_WIDTH 768.0
#define WORTH_SAVING_S 2.0

static void suggest_fourier(const struct upload *upload, double elapsed_s) {
    const struct recipe *recipe = &upload->needs.recipe;
    struct error ignored;
    if (json_object_get(upload->input.values, "method") || json_object_get(upload->input.values, "kernel") ||
        !method_check(METHOD_FOURIER, recipe->geometry, &recipe->settings, &ignored))
        return;
    json_t *status = library_status(upload->client, &ignored);
    const json_t *devices = json_object_get(status, "devices");
    double rate = 0;
    for (size_t i = 0; i < json_array_size(devices); i++)
        rate += 1e9 * json_number_value(json_object_get(json_array_get(devices, i), "rate"));
    json_decref(status);
    const double direct_s =
        fmin(elapsed_s, (double)range_count(recipe->slices) * recipe_updates(recipe) / rate);
    const double saved_s =
        direct_s * (1 - FOURIER_WIDTH * recipe->corrections.columns / (double)recipe_slice_voxels(recipe));
    if (rate > 0 && saved_s > WORTH_SAVING_S)
        say("--method fourier would save the devices about %.0f s on this scan", saved_s);
}

static bool daemon_comes_back(struct upload *upload, const struct options *options, struct error *error) {
    const double seconds = !isnan(options->reconnect_s) ? options->reconnect_s
                           : upload->daemon_has_state   ? RECONNECT_S
                                                        : 0;
    if (error->status != STATUS_DISCONNECTED || seconds == 0 || !upload->client || upload->private.devices[0])
        return false;
    say("warning: %s; waiting up to %g s for the daemon, to start again", error->text, seconds);
    return upload_reconnect(upload, seconds, error);
}

static bool reconstruct(struct upload *upload, const struct options *options, double start,
                        struct error *error) {

    struct sink sink;
    if (!input_open_mask(&upload->input, options->mask_from, error) ||
        !source_check_output(&upload->input.source, options->output, error) ||
        !source_check_output(&upload->input.mask, options->output, error))
        return false;
    command_catch_signals();
    bool ok = sink_open(&sink, options->output, options->sink, error) &&
              source_check_output(&upload->input.mask, sink.old_parts, error) &&
              recon_input(upload, &sink, error);
    while (!ok && daemon_comes_back(upload, options, error)) {
        sink_close(&sink);
        ok = sink_open(&sink, options->output, options->sink, error) && recon_surveyed(upload, &sink, error);
    }
    if (ok)
        summarise_volume(&sink, now_s() - start, options->quiet);
    if (ok && options->json)
        print_json(json_incref(sink.report));
    if (ok && !options->quiet)
        suggest_fourier(upload, now_s() - start);
    sink_close(&sink);
    return ok;
}

/* As batch would name it. */
static bool fill_in_name(char output[PATH_MAX], const char *input, struct error *error) {
    char pattern[PATH_MAX], name[LONGEST_NAME + 1];
    memcpy(pattern, output, sizeof pattern);
    input_name(input, name);
    return !strstr(pattern, "{name}") ||
           pattern_fill(output, pattern, (struct name_field[]){{"{name}", name}, {0}}, "", error);
}

static bool run(struct call *call, struct error *error) {
    const double start = now_s();
    struct options options;
    struct upload upload = {.input = {.listener = &terminal, .joins_parts = true}, .output = options.output};
    struct flag_group groups[] = {
        {"Output:", option_fields, &options, NULL}, UPLOAD_FLAG_GROUPS(&upload), {0}};
    const bool ok = upload_parse(&upload, call, groups) &&
                    command_check(call, options.output[0] ? NULL : "the output is missing") &&
                    fill_in_name(options.output, call->input, error) &&
                    input_open(&upload.input, call->input, groups[UPLOAD_OPTIONS].given,
                               groups[UPLOAD_SETTINGS].given, error) &&
                    reconstruct(&upload, &options, start, error);
    upload_close(&upload);
    return ok;
}

const struct command recon_command = {"recon", "INPUT -o OUTPUT [OPTION]...",
                                      "Reconstruct a scan's files to a volume", run};
