/* tomoctl convert: a finished volume to another format, type or size. */
#include <string.h>

#include "client/tomoctl/remade.h"
#include "client/volumes/convert.h"

struct options {
    struct conversion conversion;
    char roi[64];
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"slice_range", FIELD_RANGE, AT(conversion.slices), "all", .max = MAX_ROWS,
     .help = "Slices to keep, counted from the volume's first, without B"},
    {"roi", FIELD_TEXT, AT(roi), "all", .max = 63,
     .help = "Part of each slice to keep, as TOP:BOTTOM,LEFT:RIGHT"},
    {"bin", FIELD_INTEGER, AT(conversion.bin), "1", 1, 1024,
     .help = "How many voxels each way are averaged into one, after the crop"},
    {0},
};

static bool read_roi(struct options *options, struct error *error) {
    static const struct field lines = {"roi", FIELD_RANGE, AT(conversion.lines), "all", .max = MAX_COLUMNS},
                              columns = {"roi", FIELD_RANGE, AT(conversion.columns), "all",
                                         .max = MAX_COLUMNS};
    char text[sizeof options->roi], *rest = memcpy(text, options->roi, sizeof text);
    const char *first = strsep(&rest, ",");
    return strcmp(options->roi, "all") == 0 ||
           (rest && field_set_text(&lines, options, first, error) &&
            field_set_text(&columns, options, rest, error)) ||
           fail(error, STATUS_INVALID, "roi must be all or TOP:BOTTOM,LEFT:RIGHT, not '%s'", options->roi);
}

static bool run(struct call *call, struct error *error) {
    const double start = now_s();
    struct remade_options remade;
    struct options options = {conversion_plain(&terminal), ""};
    struct flag_group groups[] = {
        {"Output:", remade_fields, &remade, NULL}, {"Size:", option_fields, &options, NULL}, {0}};
    if (!command_parse(call, groups, 1) ||
        !command_check(call, remade.output[0] ? NULL : "the output is missing") ||
        !command_check(call, read_roi(&options, error) ? NULL : error->text))
        return false;
    options.conversion.form = remade_form(&remade);
    options.conversion.voxel_size_m = remade.voxel_size_m;
    struct volume_file file = {0};
    struct sink sink;
    command_catch_signals();
    const bool ok = sink_open(&sink, remade.output, remade.sink, error) &&
                    volume_file_open(&file, call->input, error) &&
                    source_check_output(&file.source, sink.draft.final_path, error) &&
                    source_check_output(&file.source, sink.companions[1].final_path, error) &&
                    convert_run(&file, options.conversion, &sink, error);
    if (ok)
        remade_summarise(&remade, &sink, now_s() - start);
    sink_close(&sink);
    volume_file_close(&file);
    return ok;
}

const struct command convert_command = {"convert", "VOLUME -o OUTPUT [OPTION]...",
                                        "Change a volume's format, type, range, crop and binning", run};
