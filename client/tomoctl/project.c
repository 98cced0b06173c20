/* tomoctl project: a volume in files to a scan. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/angles.h"
#include "client/formats/scan_file.h"
#include "client/recon/whole_projection.h"
#include "client/tomoctl/terminal.h"
#include "proto/pixels.h"
#include "proto/plan/geometry.h"

struct options {
    char output[PATH_MAX], angles[PATH_MAX], poses[PATH_MAX];
    bool force, quiet, angles_inclusive;
    int64_t frames, columns, rows;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = "The Data Exchange file to write"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing output"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {"angles", FIELD_TEXT, AT(angles), "0:180", .max = PATH_MAX - 1,
     .help =
         "START:STOP in degrees, without STOP, or a text file; where rays cross slices the default is 0:360"},
    {"poses", FIELD_TEXT, AT(poses), "", .max = PATH_MAX - 1, .help = POSES_HELP},
    {"angles_inclusive", FIELD_BOOL, AT(angles_inclusive), "false", .help = "The last projection is at STOP"},
    {"projections", FIELD_INTEGER, AT(frames), "auto", 1, MAX_JOB_FRAMES,
     .help = "How many; auto is the width, or as many as the file has angles"},
    {"width", FIELD_INTEGER, AT(columns), "auto", 1, MAX_COLUMNS,
     .help = "Detector columns; auto is the volume's width"},
    {"height", FIELD_INTEGER, AT(rows), "auto", 1, MAX_SLICE_WIDTH,
     .help = "Detector rows, where rays cross slices; auto is the volume's slices"},
    {0},
};

/* Settings that mean something else here. */
static const struct {
    const char *name, *help;
} own_helps[] = {
    {"center", "Detector column of the rotation axis; auto is the middle, (N-1)/2"},
    {"rows", "Slices to project, without B"},
    {"voxel_size", "Where rays cross slices: a voxel's side; auto is the volume's own, or else the pixel, "
                   "scaled to the axis"},
};

#define MOST_SETTING_FLAGS 32

static void make_setting_fields(struct field *fields) {
    for (const struct field *field = settings_table; field->name; field++) {
        if (!(field->flags & FOR_PROJECTOR) && strcmp(field->name, "rows") != 0)
            continue;
        *fields = *field;
        for (size_t i = 0; i < COUNT_OF(own_helps); i++)
            fields->help = strcmp(field->name, own_helps[i].name) == 0 ? own_helps[i].help : fields->help;
        fields++;
    }
}

static bool choose_angles(struct projection *projection, const struct options *options, struct error *error) {
    projection->frames = options->frames > 0 ? options->frames : projection->columns;
    if (options->frames < 0 && !angles_are_a_span(options->angles) && access(options->angles, F_OK) == 0) {
        struct numbers listed;
        const bool ok = numbers_read(&listed, options->angles, error) &&
                        angles_to_radians(&listed, options->angles, error);
        projection->angles_rad = listed.values;
        projection->frames = listed.count;
        return ok;
    }
    return (projection->angles_rad =
                angles_from_text(options->angles, options->angles_inclusive, projection->frames, error));
}

/* Those with which recon gives the volume back. */
static json_t *settings_for_recon(const struct upload *upload) {
    const struct input *input = &upload->input;
    const double center = input->settings.center;
    json_t *settings =
        json_pack("{ss sf sI}", "values", "attenuation", "center",
                  isnan(center) ? (double)(upload->projection.columns - 1) / 2 : center, "size",
                  (json_int_t)max64(input->source.columns, input->source.stacks[STACK_PROJECTIONS].frames));
    json_object_update(settings, input->source.settings);
    if (json_object_get(input->values, "rotation"))
        json_object_set(settings, "rotation", json_object_get(input->values, "rotation"));
    return settings;
}

struct writing {
    struct scan_file file;
    int64_t first_slice;
};

static bool write_sinogram(void *context, const tomod_slice *slice, struct error *error) {
    struct writing *writing = context;
    const struct range row = {slice->index - writing->first_slice, slice->index - writing->first_slice + 1};
    for (int64_t frame = 0; frame < slice->height; frame++)
        if (!scan_file_write(&writing->file, STACK_PROJECTIONS, frame, row,
                             (const float *)slice->pixels + frame * slice->width, error))
            return false;
    return true;
}

static bool summarise(const struct upload *upload, const struct scan_file *file, double seconds, bool quiet,
                      struct error *error) {
    json_t *report = library_report(upload->job, error);
    if (!report)
        return false;
    char what[PATH_MAX + 128];
    snprintf(what, sizeof what, "%s: %" PRId64 " projections of %" PRId64 " x %" PRId64,
             file->draft.final_path, file->shape.frames, file->shape.rows, file->shape.columns);
    summarise_report(report, what, seconds, quiet);
    json_decref(report);
    return true;
}

static bool project(struct upload *upload, const struct options *options, double start, struct error *error) {
    const struct input *input = &upload->input;
    struct projection *projection = &upload->projection;
    const struct range rows = input_rows(input);
    if (max64(input->settings.rows.first + 1, input->settings.rows.end) > rows.end)
        return fail(error, STATUS_INVALID, "rows reaches beyond the volume's %" PRId64 " slices",
                    input->source.rows);
    projection->columns = options->columns > 0 ? options->columns : input->source.columns;
    const double columns = (double)projection->columns; /* recon has the same limit */
    if (input->settings.center < -columns || input->settings.center > 2 * columns)
        return fail(error, STATUS_INVALID, "center is %g, more than a detector's width from its %g columns",
                    input->settings.center, columns);
    if (!choose_angles(projection, options, error) ||
        !source_check_output(&input->source, options->output, error))
        return false;
    const struct scan_shape shape = {projection->frames, range_count(rows), projection->columns, 0, 0,
                                     PIXEL_FLOAT32,      .no_data = NAN};
    struct writing writing = {.first_slice = rows.first};
    struct crew crew = CREW_INIT(&terminal);
    json_t *settings = settings_for_recon(upload);

    command_catch_signals();
    bool ok =
        scan_file_create(&writing.file, options->output, options->force, &shape,
                         &(struct stated_motion){.angles_rad = projection->angles_rad}, settings, error) &&
        upload_plan_with_daemon(upload, input->values, error) &&
        upload_open_streamed(upload, input->values, false, error);
    if (ok) {
        sender_start(&upload->sender, upload->job, &crew);
        ok = download_slices(upload->job, write_sinogram, &writing, &crew, error) &&
             scan_file_finish(&writing.file, error) &&
             summarise(upload, &writing.file, now_s() - start, options->quiet, error);
    }
    scan_file_close(&writing.file);
    json_decref(settings);
    return ok;
}

static bool project_whole(struct upload *upload, const struct options *options, double start,
                          struct error *error) {
    const struct input *input = &upload->input;
    const struct source *volume = &input->source;
    struct projection *projection = &upload->projection;
    struct stated_motion motion = {0};
    struct scan_file file = {.fd = -1};
    projection->frames = options->frames;
    projection->columns = options->columns > 0 ? options->columns : volume->columns;
    json_t *settings = whole_projection_settings(upload, error);
    /* So that recon gives the volume back. */
    json_object_del(settings, "projector");
    json_object_del(settings, "precision");
    json_object_update_new(
        settings,
        json_pack("{ss sI sI sO*}", "values", "attenuation", "size",
                  (json_int_t)max64(volume->columns, volume->stacks[STACK_PROJECTIONS].frames), "slices",
                  (json_int_t)volume->rows, "unit", json_object_get(volume->settings, "unit")));
    if (isnan(input->settings.center) && !options->poses[0])
        json_object_set_new(settings, "center", json_real((double)(projection->columns - 1) / 2));
    if (geometry_for(&input->settings, options->poses[0]) == GEOMETRY_PARALLEL)
        settings_drop(settings, ONLY_OWN_SLICES);
    command_catch_signals();
    bool ok = settings && source_check_output(volume, options->output, error) &&
              (options->poses[0] ? stated_motion_read(&motion, options->poses, "", &projection->frames, error)
                                 : choose_angles(projection, options, error));
    const struct stated_motion used = {motion.poses ? motion.angles_rad : projection->angles_rad,
                                       .poses = motion.poses};
    const struct scan_shape shape = {projection->frames,
                                     options->rows > 0 ? options->rows : volume->rows,
                                     projection->columns,
                                     0,
                                     0,
                                     PIXEL_FLOAT32,
                                     .no_data = NAN};
    ok = ok && scan_file_create(&file, options->output, options->force, &shape, &used, settings, error) &&
         whole_projection_write(upload, &used, &file, error) && scan_file_finish(&file, error);
    if (ok && !options->quiet)
        say("%s: %" PRId64 " projections of %" PRId64 " x %" PRId64 ", in %.1f s", options->output,
            shape.frames, shape.rows, shape.columns, now_s() - start);
    scan_file_close(&file);
    stated_motion_free(&motion);
    json_decref(settings);
    return ok;
}

static bool project_any(struct upload *upload, struct options *options, bool has_angles, double start,
                        struct error *error) {
    const struct settings *settings = &upload->input.settings;
    const bool is_whole = geometry_for(settings, options->poses[0]) != GEOMETRY_PARALLEL ||
                          settings->detector_roll != 0 || options->rows > 0;
    if (is_whole && !has_angles)
        snprintf(options->angles, sizeof options->angles, "0:360");
    return (is_whole ? project_whole : project)(upload, options, start, error);
}

static const char *find_misuse(const struct options *options, bool has_angles) {
    if (has_angles && options->poses[0])
        return "--poses replace --angles";
    if (options->angles_inclusive && has_angles && !angles_are_a_span(options->angles))
        return "--angles-inclusive needs --angles START:STOP";
    return scan_file_check_name(options->output);
}

static bool run(struct call *call, struct error *error) {
    const double start = now_s();
    struct options options;
    struct upload upload = {.input.listener = &terminal};
    struct field setting_fields[MOST_SETTING_FLAGS] = {0};
    make_setting_fields(setting_fields);
    enum { SETTINGS = 1 };
    struct flag_group groups[] = {{"Options:", option_fields, &options, NULL},
                                  [SETTINGS] = {NULL, setting_fields, &upload.input.settings, NULL},
                                  UPLOAD_DAEMON_GROUPS(&upload),
                                  {0}};
    bool ok = upload_parse(&upload, call, groups);
    const bool has_angles = json_object_get(groups[0].given, "angles");
    ok = ok && command_check(call, find_misuse(&options, has_angles)) &&
         input_open_volume(&upload.input, call->input, groups[SETTINGS].given, error) &&
         project_any(&upload, &options, has_angles, start, error);
    upload_close(&upload);
    return ok;
}

const struct command project_command = {"project", "VOLUME -o OUTPUT [OPTION]...",
                                        "Project a volume's files to a scan", run};
