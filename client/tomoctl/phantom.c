/* tomoctl phantom: writes an analytic test scan. */
#include "client/phantom/phantom.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/angles.h"
#include "client/formats/scan_file.h"
#include "client/tomoctl/terminal.h"
#include "proto/pixels.h"
#include "proto/plan/poses.h"

#define FLATS 10
#define ROWS_AT_ONCE 64
#define HELIX_TURNS 4

struct options {
    char output[PATH_MAX], angles[64], poses[PATH_MAX], shifts[PATH_MAX];
    bool force;
    int64_t frames;
    struct phantom phantom;
    int beam, detector;
    double source_axis, source_detector, pixel_size, helix_pitch; /* metres */
    double axis_tilt, detector_roll, jitter;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = "The Data Exchange file to write"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing file"},
    {"width", FIELD_INTEGER, AT(phantom.columns), "512", 1, MAX_COLUMNS, .help = "Detector columns"},
    {"height", FIELD_INTEGER, AT(phantom.rows), "32", 1, MAX_ROWS, .help = "Detector rows"},
    {"projections", FIELD_INTEGER, AT(frames), "auto", 1, MAX_FRAMES,
     .help = "How many; auto is the width, for each turn of a helix"},
    {"angles", FIELD_TEXT, AT(angles), "auto", .max = 63,
     .help = "START:STOP in degrees, without STOP; auto is 0:180, 0:360 for a cone or a tilt, and 0:1440 for "
             "a helix"},
    {"center", FIELD_REAL, AT(phantom.center), "auto", -MAX_COLUMNS, 2 * MAX_COLUMNS,
     .help = "Column of the rotation axis; auto is the middle"},
    {"noise", FIELD_REAL, AT(phantom.noise), "0", 0, 100,
     .help = "1 is the noise of 30000 photons in the open beam"},
    {"rings", FIELD_REAL, AT(phantom.rings), "0", 0, 0.2,
     .help =
         "Spread of the pixels' gains that the flats do not show, such as 0.005; it makes ring artefacts"},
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
    {"axis_tilt", FIELD_REAL, AT(axis_tilt), "0", -MAX_TILT_DEGREES, MAX_TILT_DEGREES,
     .help = "Degrees by which the axis leans along the beam, as in laminography"},
    {"helix_pitch", FIELD_LENGTH, AT(helix_pitch), "0mm", -100, 100,
     .help = "How far the object moves towards lower rows in each turn. It is made that much longer"},
    {"detector_roll", FIELD_REAL, AT(detector_roll), "0", -MAX_ROLL_DEGREES, MAX_ROLL_DEGREES,
     .help = "Degrees by which the detector is turned in its plane"},
    {"poses", FIELD_TEXT, AT(poses), "", .max = PATH_MAX - 1, .help = POSES_HELP},
    {"shifts", FIELD_TEXT, AT(shifts), "", .max = PATH_MAX - 1, .help = SHIFTS_HELP},
    {"jitter", FIELD_REAL, AT(jitter), "0", 0, MAX_COLUMNS,
     .help = "Random shifts of up to this many columns and rows"},
    {0},
};

struct writing {
    const struct options *options;
    const struct stated_motion *motion;
    struct scan_file file;
    struct crew crew;
    atomic_int_fast64_t next_frame; /* counted through the projections, the flats and the darks */
};

static bool is_plain(const struct options *options) {
    return options->axis_tilt == 0 && options->helix_pitch == 0 && options->detector_roll == 0 &&
           !options->poses[0] && !options->shifts[0] && options->jitter == 0;
}

static void find_pose(const struct options *options, const struct stated_motion *motion, int64_t frame,
                      double pose[POSE_NUMBERS]) {
    const double *angles_rad = motion->angles_rad,
                 middle = (angles_rad[0] + angles_rad[options->frames - 1]) / 2;
    const double voxel = options->pixel_size *
                         (options->beam == BEAM_CONE ? options->source_axis / options->source_detector : 1);
    const double rise = options->helix_pitch != 0 ? options->helix_pitch / voxel / (2 * M_PI) : 0;
    if (motion->poses)
        memcpy(pose, motion->poses + POSE_NUMBERS * frame, POSE_NUMBERS * sizeof *pose);
    else
        phantom_pose(&options->phantom,
                     (struct phantom_view){angles_rad[frame], options->axis_tilt * M_PI / 180,
                                           options->detector_roll * M_PI / 180,
                                           rise * (angles_rad[frame] - middle)},
                     pose);
    for (int i = 0; i < 3 && motion->shifts_columns; i++)
        pose[3 + i] -= motion->shifts_columns[frame] * pose[6 + i] +
                       (motion->shifts_rows ? motion->shifts_rows[frame] * pose[9 + i] : 0);
}

static bool write_frame(struct writing *writing, int64_t index, uint16_t *counts, struct error *error) {
    struct phantom moment = writing->options->phantom;
    moment.cycle = (double)index / (double)writing->options->frames;
    const struct phantom *phantom = &moment;
    const int64_t beyond = index - writing->options->frames;
    const int stack = beyond < 0 ? STACK_PROJECTIONS : beyond < FLATS ? STACK_FLATS : STACK_DARKS;
    const int64_t frame = beyond < 0 ? index : beyond % FLATS;
    double pose[POSE_NUMBERS];
    if (stack == STACK_PROJECTIONS)
        find_pose(writing->options, writing->motion, frame, pose);
    for (int64_t first = 0; first < phantom->rows; first += ROWS_AT_ONCE) {
        const struct range rows = {first, min64(first + ROWS_AT_ONCE, phantom->rows)};
        for (int64_t row = rows.first; row < rows.end; row++) {
            uint16_t *line = counts + (row - first) * phantom->columns;
            if (stack == STACK_PROJECTIONS && is_plain(writing->options))
                phantom_projection(phantom, writing->motion->angles_rad[frame], row, (uint64_t)frame, line);
            else if (stack == STACK_PROJECTIONS)
                phantom_posed_projection(phantom, pose, row, (uint64_t)frame, line);
            else
                (stack == STACK_FLATS ? phantom_flat : phantom_dark)(phantom, row, (uint64_t)frame, line);
            if (stack == STACK_PROJECTIONS)
                phantom_add_stripes(phantom, row, line);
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
    phantom->center = isnan(phantom->center) ? (double)(phantom->columns - 1) / 2 : phantom->center;
    phantom->source_pixels = !cone               ? 0
                             : options->poses[0] ? INFINITY
                                                 : options->source_detector / options->pixel_size;
    phantom->arc = options->detector == DETECTOR_ARC;
    if (strcmp(options->angles, "auto") == 0)
        snprintf(options->angles, sizeof options->angles, "0:%d",
                 options->helix_pitch != 0         ? 360 * HELIX_TURNS
                 : cone || options->axis_tilt != 0 ? 360
                                                   : 180);
}

static const char *find_misuse(const struct options *options, const json_t *given) {
    static const char *const replaced[] = {"angles",          "center",    "detector",    "source_axis",
                                           "source_detector", "axis_tilt", "helix_pitch", "detector_roll"};
    const struct phantom *phantom = &options->phantom;
    if (scan_file_check_name(options->output))
        return scan_file_check_name(options->output);
    if (options->shifts[0] && options->jitter > 0)
        return "give --shifts or --jitter, not both";
    for (size_t i = 0; options->poses[0] && i < COUNT_OF(replaced); i++)
        if (json_object_get(given, replaced[i]))
            return "--poses replaces the angles, the centre, the distances, the tilt, the pitch and the "
                   "roll, and "
                   "has a flat detector";
    if (options->poses[0])
        return NULL;
    if (options->helix_pitch != 0 && isnan(options->pixel_size))
        return "--helix-pitch needs --pixel-size";
    if (phantom->arc &&
        (options->axis_tilt != 0 || options->detector_roll != 0 || options->shifts[0] || options->jitter > 0))
        return "a tilt, a roll and shifts need a flat detector";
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

static bool make_jitter(const struct options *options, struct stated_motion *motion, struct error *error) {
    unsigned short state[] = {1, 2, 3};
    motion->shifts_columns = calloc((size_t)options->frames, sizeof(double));
    motion->shifts_rows = calloc((size_t)options->frames, sizeof(double));
    if (!motion->shifts_columns || !motion->shifts_rows)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int64_t i = 0; i < options->frames; i++) {
        motion->shifts_columns[i] = options->jitter * (2 * erand48(state) - 1);
        motion->shifts_rows[i] = options->jitter * (2 * erand48(state) - 1);
    }
    return true;
}

static bool make_motion(struct options *options, struct stated_motion *motion, struct error *error) {
    if (!stated_motion_read(motion, options->poses, options->shifts, &options->frames, error))
        return false;
    if (options->frames < 0) {
        const double turns = options->helix_pitch != 0 ? angles_span_deg(options->angles) / 360 : 1;
        options->frames = (int64_t)fmin(MAX_FRAMES, (double)options->phantom.columns * fmax(1, turns));
    }
    return (motion->poses ||
            (motion->angles_rad = angles_from_text(options->angles, false, options->frames, error))) &&
           (options->jitter == 0 || make_jitter(options, motion, error));
}

static double length(const double *vector) {
    return hypot(hypot(vector[0], vector[1]), vector[2]);
}

/* The object is as long as a helix, and within the field of poses. */
static void fit_object(struct options *options, const struct stated_motion *motion) {
    struct phantom *phantom = &options->phantom;
    const struct stated_motion still = {motion->angles_rad, motion->poses, NULL, NULL};
    double first[POSE_NUMBERS], last[POSE_NUMBERS];
    find_pose(options, &still, 0, first);
    find_pose(options, &still, options->frames - 1, last);
    const double rows = (double)phantom->rows, half = (double)phantom->columns / 2,
                 travel = fabs(last[5] - first[5]);
    phantom->height = rows + (options->helix_pitch != 0 || travel > rows / 2 ? travel : 0);
    if (!motion->poses)
        return;
    const double beam[] = {first[3] - first[0], first[4] - first[1], first[5] - first[2]};
    const double edge = half * length(first + 6);
    const double source = length(beam) * hypot(first[0], first[1]) / hypot(beam[0], beam[1]);
    phantom->radius = fmin(half, options->beam == BEAM_CONE ? source * sin(atan(edge / length(beam))) : edge);
}

/* What the scan's file has no standard place for. */
static json_t *describe_geometry(const struct options *options) {
    const bool is_cone = options->beam == BEAM_CONE, has_lengths = is_cone && !options->poses[0];
    const struct {
        const char *name;
        bool is_stored;
    } kinds[] = {{"pixel_size", !isnan(options->pixel_size)},
                 {"beam", is_cone},
                 {"detector", has_lengths},
                 {"source_axis", has_lengths},
                 {"source_detector", has_lengths},
                 {"center", (is_cone || !is_plain(options)) && !options->poses[0]},
                 {"axis_tilt", options->axis_tilt != 0},
                 {"helix_pitch", options->helix_pitch != 0},
                 {"detector_roll", options->detector_roll != 0}};
    json_t *all = fields_to_json(option_fields, options), *settings = json_object();
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].is_stored)
            json_object_set(settings, kinds[i].name, json_object_get(all, kinds[i].name));
    json_decref(all);
    return settings;
}

static bool write_scan(struct options *options, const struct stated_motion *motion, struct error *error) {
    const struct phantom *phantom = &options->phantom;
    const struct scan_shape shape = {options->frames, phantom->rows, phantom->columns, FLATS,
                                     FLATS,           PIXEL_UINT16,  .no_data = NAN};
    fit_object(options, motion);
    struct writing writing = {.options = options, .motion = motion, .crew = CREW_INIT(&terminal)};
    command_catch_signals();
    json_t *geometry = describe_geometry(options);
    bool ok = scan_file_create(&writing.file, options->output, options->force, &shape, motion,
                               json_object_size(geometry) > 0 || motion->poses ? geometry : NULL, error);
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
    return ok;
}

static bool run(struct call *call, struct error *error) {
    struct options options = {0};
    struct flag_group groups[] = {{"Options:", option_fields, &options, NULL}, {0}};
    if (!command_parse(call, groups, 0))
        return false;
    settle(&options);
    struct stated_motion motion = {0};
    const bool ok = command_check(call, find_misuse(&options, groups[0].given)) &&
                    make_motion(&options, &motion, error) && write_scan(&options, &motion, error);
    stated_motion_free(&motion);
    return ok;
}

const struct command phantom_command = {"phantom", "-o FILE [OPTION]...", "Write an analytic test scan", run};
