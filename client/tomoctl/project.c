/* tomoctl project: a volume in files to a parallel-beam scan. */
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "client/formats/angles.h"
#include "client/formats/scan_file.h"
#include "client/tomoctl/terminal.h"
#include "proto/pixels.h"

struct options {
    char output[PATH_MAX], angles[PATH_MAX];
    bool force, quiet, angles_inclusive;
    int64_t frames, columns;
};

#define AT(member) offsetof(struct options, member)
static const struct field option_fields[] = {
    {"output", FIELD_TEXT, AT(output), "", .max = PATH_MAX - 1, .help = "The Data Exchange file to write"},
    {"force", FIELD_BOOL, AT(force), "false", .help = "Replace an existing output"},
    {"quiet", FIELD_BOOL, AT(quiet), "false", .help = "Print only warnings and errors"},
    {"angles", FIELD_TEXT, AT(angles), "0:180", .max = PATH_MAX - 1,
     .help = "START:STOP in degrees, without STOP, or a text file"},
    {"angles_inclusive", FIELD_BOOL, AT(angles_inclusive), "false", .help = "The last projection is at STOP"},
    {"projections", FIELD_INTEGER, AT(frames), "auto", 1, MAX_JOB_FRAMES,
     .help = "How many; auto is the width, or as many as the file has angles"},
    {"width", FIELD_INTEGER, AT(columns), "auto", 1, MAX_COLUMNS,
     .help = "Detector columns, each as wide as a voxel; auto is the volume's width"},
    {0},
};

/* The settings that are flags here, with what they mean here if that differs. */
static const struct {
    const char *name, *help;
} setting_flags[] = {
    {"center", "Detector column of the rotation axis; auto is the middle, (N-1)/2"},
    {"rows", "Slices to project, without B"},
    {"rotation", NULL},
    {"precision", NULL},
};

static void make_setting_fields(struct field *fields) {
    for (size_t i = 0; i < COUNT_OF(setting_flags); i++) {
        fields[i] = *fields_find(settings_table, setting_flags[i].name);
        fields[i].help = setting_flags[i].help ? setting_flags[i].help : fields[i].help;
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

static const char *find_misuse(const struct options *options) {
    if (options->angles_inclusive && !angles_are_a_span(options->angles))
        return "--angles-inclusive needs --angles START:STOP";
    return scan_file_check_name(options->output);
}

static bool run(struct call *call, struct error *error) {
    const double start = now_s();
    struct options options;
    struct upload upload = {.input.listener = &terminal};
    struct field setting_fields[COUNT_OF(setting_flags) + 1] = {0};
    make_setting_fields(setting_fields);
    enum { SETTINGS = 1 };
    struct flag_group groups[] = {{"Options:", option_fields, &options, NULL},
                                  [SETTINGS] = {NULL, setting_fields, &upload.input.settings, NULL},
                                  UPLOAD_DAEMON_GROUPS(&upload),
                                  {0}};
    const bool ok = upload_parse(&upload, call, groups) && command_check(call, find_misuse(&options)) &&
                    input_open_volume(&upload.input, call->input, groups[SETTINGS].given, error) &&
                    project(&upload, &options, start, error);
    upload_close(&upload);
    return ok;
}

const struct command project_command = {"project", "VOLUME -o OUTPUT [OPTION]...",
                                        "Project a volume's files to a parallel-beam scan", run};
