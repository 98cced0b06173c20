/* tomoctl phantom: writes an analytic test scan. */
#include "client/phantom/phantom.h"

#include <math.h>
#include <stdatomic.h>

#include "client/formats/angles.h"
#include "client/formats/scan_file.h"
#include "client/tomoctl/command.h"
#include "client/tomoctl/crew.h"
#include "client/tomoctl/progress.h"
#include "proto/pixels.h"

#define FLATS 10
#define ROWS_AT_ONCE 64

struct options {
    char output[PATH_MAX], angles[64];
    bool force;
    int64_t frames;
    struct phantom phantom;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = "The Data Exchange file to write"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing file"},
    {"width", FIELD_INTEGER, AT(phantom.columns), "512", 1, MAX_COLUMNS, .help = "Detector columns"},
    {"height", FIELD_INTEGER, AT(phantom.rows), "32", 1, MAX_ROWS, .help = "Detector rows"},
    {"projections", FIELD_INTEGER, AT(frames), "auto", 1, MAX_FRAMES, .help = "How many; auto is the width"},
    {"angles", FIELD_TEXT, AT(angles), "0:180", .max = 63, .help = "START:STOP in degrees, without STOP"},
    {"center", FIELD_REAL, AT(phantom.center), "auto", -MAX_COLUMNS, 2 * MAX_COLUMNS,
     .help = "Column of the rotation axis; auto is the middle"},
    {"noise", FIELD_REAL, AT(phantom.noise), "0", 0, 100,
     .help = "1 is the noise of 30000 photons in the open beam"},
    {"moving", FIELD_BOOL, AT(phantom.moving), "false",
     .help = "Add beads and bubbles that move, and are back at their start when the scan ends"},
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

static bool write_scan(struct options *options, struct error *error) {
    struct phantom *phantom = &options->phantom;
    options->frames = options->frames > 0 ? options->frames : phantom->columns;
    phantom->center = isnan(phantom->center) ? (double)(phantom->columns - 1) / 2 : phantom->center;
    const struct scan_shape shape = {
        options->frames, phantom->rows, phantom->columns, FLATS, FLATS, PIXEL_UINT16, NAN};
    double *angles_rad = angles_from_text(options->angles, false, options->frames, error);
    if (!angles_rad)
        return false;
    struct writing writing = {.options = options, .angles_rad = angles_rad, .crew = CREW_INIT};
    command_catch_signals();
    bool ok = scan_file_create(&writing.file, options->output, options->force, &shape, angles_rad, error);
    if (ok) {
        crew_start(&writing.crew, 2 * crew_size_for_files(), write_frames, &writing);
        for (const double start = now_s(); !crew_is_done(&writing.crew);)
            progress_show(min64(writing.next_frame, shape.frames), shape.frames, "projections",
                          now_s() - start);
        progress_clear();
        ok = crew_finish(&writing.crew, error) && scan_file_finish(&writing.file, error);
    }
    scan_file_close(&writing.file);
    free(angles_rad);
    return ok;
}

static int run(const struct command *command, int argc, char **argv) {
    struct options options;
    struct flag_group groups[] = {{"Options:", option_fields, &options, NULL}, {0}};
    struct command_line line = {.groups = groups};
    struct error error;
    int status = command_parse(command, &line, 0, argc, argv);
    if (status == KEEP_GOING)
        status = options.output[0] ? command_result(write_scan(&options, &error), &error)
                                   : command_misused(command, "the output is missing");
    flags_free(&line);
    return status;
}

const struct command phantom_command = {"phantom", "-o FILE [OPTION]...", "Write an analytic test scan", run};
