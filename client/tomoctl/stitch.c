/* tomoctl stitch: volumes that overlap along the axis, to one. */
#include <math.h>
#include <string.h>

#include "client/tomoctl/remade.h"
#include "client/volumes/stitch.h"

struct options {
    char offsets[4096];
};

static const struct field option_fields[] = {
    {"offsets", FIELD_TEXT, offsetof(struct options, offsets), "auto", .max = 4095,
     .help =
         "About at which slice each volume begins, such as 0,900,1800; auto goes by the stage and the data"},
    {0},
};

static bool read_offsets(const char *text, double *offsets, int count) {
    for (int i = 0; i < count && i < MOST_STITCHED; i++) {
        char *rest;
        offsets[i] = strtod(text, &rest);
        if (rest == text || !(fabs(offsets[i]) <= MAX_ROWS) || *rest != (i + 1 < count ? ',' : 0))
            return false;
        text = rest + 1;
    }
    return true;
}

static bool run(struct call *call, struct error *error) {
    const double start = now_s();
    struct remade_options remade;
    struct options options;
    double offsets[MOST_STITCHED];
    struct flag_group groups[] = {
        {"Output:", remade_fields, &remade, NULL}, {"Places:", option_fields, &options, NULL}, {0}};
    if (!command_parse(call, groups, SOME_OPERANDS))
        return false;
    const bool has_offsets = strcmp(options.offsets, "auto") != 0;
    if (!command_check(call, !remade.output[0] ? "the output is missing"
                             : has_offsets && !read_offsets(options.offsets, offsets, call->input_count)
                                 ? "--offsets needs a number for each volume, with commas between"
                                 : NULL))
        return false;
    json_t *paths = json_array();
    for (int i = 0; i < call->input_count; i++)
        json_array_append_new(paths, json_string_nocheck(call->inputs[i]));
    const struct stitching stitching = {
        paths, paths, has_offsets ? offsets : NULL, remade_form(&remade), remade.voxel_size_m, &terminal};
    struct sink sink;
    command_catch_signals();
    const bool ok =
        sink_open(&sink, remade.output, remade.sink, error) && stitch_run(&stitching, &sink, error);
    if (ok)
        remade_summarise(&remade, &sink, now_s() - start);
    sink_close(&sink);
    json_decref(paths);
    return ok;
}

const struct command stitch_command = {"stitch", "VOLUME... -o OUTPUT [OPTION]...",
                                       "Join volumes that overlap along the axis", run};
