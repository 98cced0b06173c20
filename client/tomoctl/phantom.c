/* tomoctl phantom: writes an analytic test scan. */
#include "client/phantom/phantom.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "client/formats/angles.h"
#include "client/formats/scan_file.h"
#include "client/tomoctl/terminal.h"
#include "proto/pixels.h"
#include "proto/settings.h"

#define FLATS 10
#define ROWS_AT_ONCE 64

struct options {
    char output[PATH_MAX], angles[64];
    bool force;
    int64_t frames;
    struct phantom phantom;
    int beam, detector;
    double source_axis, source_detector, pixel_size; /* metres */
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = "The Data Exchange file to write"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing file"},
    {"width", FIELD_INTEGER, AT(phantom.columns), "512", 1, MAX_COLUMNS, .help = "Detector columns"},
    {"height", FIELD_INTEGER, AT(phantom.rows), "32", 1, MAX_ROWS, .help = "Detector rows"},
    {"projections", FIELD_INTEGER, AT(frames), "auto", 1, MAX_FRAMES, .help = "How many; auto is the width"},
    {"angles", FIELD_TEXT, AT(angles), "auto", .max = 63,
     .help = "START:STOP in degrees, without STOP; auto is 0:180, or 0:360 for a cone"},
    {"center", FIELD_REAL, AT(phantom.center), "auto", -MAX_COLUMNS, 2 * MAX_COLUMNS,
     .help = "Column of the rotation axis; auto is the middle"},
    {"noise", FIELD_REAL, AT(phantom.noise), "0", 0, 100,
     .help = "1 is the noise of 30000 photons in the open beam"},
    {"moving", FIELD_BOOL, AT(phantom.moving), "false",
     .help = "Add beads and bubbles that move, and are back at their start when the scan ends"},
    {"beam", FIELD_CHOICE, AT(beam), "parallel", .choices = (const char *const[]){"parallel", "cone", NULL},
     .help = "A cone needs the three lengths below, which are stored with the scan"},
    {"detector", FIELD_CHOICE, AT(detector), "flat", .choices = (const char *const[]){"flat", "arc", NULL},
     .help = "For a cone: a plane, or an arc about the source"},
    {"source_axis", FIELD_LENGTH, AT(source_axis), "none", 1e-9, 1e9,
     .help = "For a cone: from the source to the rotation axis"},
    {"source_detector", FIELD_LENGTH, AT(source_detector), "none", 1e-9, 1e9,
     .help = "For a cone: from the source to the detector"},
    {"pixel_size", FIELD_LENGTH, AT(pixel_size), "none", 1e-10, 1, .help = "Side of a detector pixel"},
    {0},
};

struct writing {
    const struct options *options;
    const double *angles_rad;
    struct scan_file file;
    struct crew crew;
    atomic_int_fast64_t next_frame; /* counted through the projections, the flats and the darks */
};

static bool write_frame(struct writing *writing, int64_t index, uint16_t *counts, struct error *error) {
    struct phantom moment = writing->options->phantom;
    moment.cycle = (double)index / (double)writing->options->frames;
    const struct phantom *phantom = &moment;
    const int64_t beyond = index - writing->options->frames;
    const int stack = beyond < 0 ? STACK_PROJECTIONS : beyond < FLATS ? STACK_FLATS : STACK_DARKS;
    const int64_t frame = beyond < 0 ? index : beyond % FLATS;
    for (int64_t first = 0; first < phantom->rows; first += ROWS_AT_ONCE) {
        const struct range rows = {first, min64(first + ROWS_AT_ONCE, phantom->rows)};
        for (int64_t row = rows.first; row < rows.end; row++) {
            uint16_t *line = counts + (row - first) * phantom->columns;
            if (stack == STACK_PROJECTIONS)
                phantom_projection(phantom, writing->angles_rad[frame], row, (uint64_t)frame, line);
            else
                (stack == STACK_FLATS ? phantom_flat : phantom_dark)(phantom, row, (uint64_t)frame, line);
        }
        if (!scan_file_write(&writing->file, stack, frame, rows, counts, error))
            return false;
    }
    return true;
}

static bool write_frames(void *context, struct error *error) {
    struct writing *writing = context;
    uint16_t *counts = malloc(ROWS_AT_ONCE * (size_t)writing->options->phantom.columns * sizeof *counts);
    bool ok = counts || fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t index; ok && (index = writing->next_frame++) < writing->options->frames + 2L * FLATS;)
        ok = crew_goes_on(&writing->crew, error) && write_frame(writing, index, counts, error);
    free(counts);
    return ok;
}

static void settle(struct options *options) {
    struct phantom *phantom = &options->phantom;
    const bool cone = options->beam == BEAM_CONE;
    options->frames = options->frames > 0 ? options->frames : phantom->columns;
    phantom->center = isnan(phantom->center) ? (double)(phantom->columns - 1) / 2 : phantom->center;
    phantom->source_pixels = cone ? options->source_detector / options->pixel_size : 0;
    phantom->arc = options->detector == DETECTOR_ARC;
    if (strcmp(options->angles, "auto") == 0)
        snprintf(options->angles, sizeof options->angles, "0:%d", cone ? 360 : 180);
}

static const char *find_misuse(const struct options *options) {
    const struct phantom *phantom = &options->phantom;
    if (scan_file_check_name(options->output))
        return scan_file_check_name(options->output);
    if (options->beam != BEAM_CONE)
        return phantom->arc || !isnan(options->source_axis) || !isnan(options->source_detector)
                   ? "--detector, --source-axis and --source-detector need --beam cone"
                   : NULL;
    if (isnan(options->source_axis) || isnan(phantom->source_pixels))
        return "a cone needs --source-axis, --source-detector and --pixel-size";
    if (options->source_detector < options->source_axis)
        return "the detector is nearer than the axis: --source-detector must be at least --source-axis";
    const double reach = fmax(phantom->center + 0.5, (double)phantom->columns - 0.5 - phantom->center);
    if (phantom->arc && reach >= M_PI_2 * phantom->source_pixels)
        return "the arc reaches 90 degrees from the central ray: raise --source-detector, or lower "
               "--pixel-size";
    return NULL;
}

/* What the scan's file has no standard place for, or NULL. */
static json_t *describe_geometry(const struct options *options) {
    static const char *const names[] = {"pixel_size",      "beam",  "detector", "source_axis",
                                        "source_detector", "center"};
    if (isnan(options->pixel_size))
        return NULL;
    json_t *all = fields_to_json(option_fields, options), *settings = json_object();
    for (size_t i = 0; i < (options->beam == BEAM_CONE ? COUNT_OF(names) : 1); i++)
        json_object_set(settings, names[i], json_object_get(all, names[i]));
    json_decref(all);
    return settings;
}

static bool write_scan(const struct options *options, struct error *error) {
    const struct phantom *phantom = &options->phantom;
    const struct scan_shape shape = {options->frames, phantom->rows, phantom->columns, FLATS,
                                     FLATS,           PIXEL_UINT16,  .no_data = NAN};
    double *angles_rad = angles_from_text(options->angles, false, options->frames, error);
    if (!angles_rad)
        return false;
    struct writing writing = {.options = options, .angles_rad = angles_rad, .crew = CREW_INIT(&terminal)};
    command_catch_signals();
    json_t *geometry = describe_geometry(options);
    bool ok =
        scan_file_create(&writing.file, options->output, options->force, &shape, angles_rad, geometry, error);
    json_decref(geometry);
    if (ok) {
        crew_start(&writing.crew, 2 * crew_size_for(WORK_READING), write_frames, &writing);
        for (const double start = now_s(); !crew_is_done(&writing.crew);)
            terminal.progress(&terminal,
                              &(struct progress){min64(writing.next_frame, shape.frames), shape.frames,
                                                 "projections", .elapsed_s = now_s() - start});
        terminal.progress(&terminal, NULL);
        ok = crew_finish(&writing.crew, error) && scan_file_finish(&writing.file, error);
    }
    scan_file_close(&writing.file);
    free(angles_rad);
    return ok;
}

static bool run(struct call *call, struct error *error) {
    struct options options = {0};
    struct flag_group groups[] = {{"Options:", option_fields, &options, NULL}, {0}};
    if (!command_parse(call, groups, 0))
        return false;
    settle(&options);
    return command_check(call, find_misuse(&options)) && write_scan(&options, error);
}

const struct command phantom_command = {"phantom", "-o FILE [OPTION]...", "Write an analytic test scan", run};
