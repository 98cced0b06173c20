/* The .log files of Bruker's SkyScan scanners. docs/files.md says what the conventions rest on. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/scanner.h"
#include "proto/settings.h"

#define SECTION "Acquisition"
#define MOST_PARTS 100

static double number(struct scanner *scanner, const char *key, double fallback) {
    return ini_number(&scanner->ini, SECTION, key, fallback);
}

static const char *text(struct scanner *scanner, const char *key, const char *fallback) {
    return ini_text(&scanner->ini, SECTION, key, fallback);
}

/* A tall sample is scanned in parts NAME~00, NAME~01 and so on. NAME.log is a copy of the first one's. */
static bool is_a_part(struct scanner *scanner) {
    const char *prefix = text(scanner, "Filename Prefix", ""), *name = last_name(scanner->path);
    return strchr(prefix, '~') && strncasecmp(name, prefix, strlen(prefix)) == 0;
}

static void refuse_other_kinds(struct scanner *scanner) {
    struct ini *ini = &scanner->ini;
    if (!ini_has_section(ini, SECTION))
        ini_refuse(ini, STATUS_INVALID, "it is not a SkyScan log: it has no section [" SECTION "]");
    const char *trajectory = text(scanner, "Scanning Trajectory", "ROUND");
    if (strcasecmp(trajectory, "ROUND") != 0)
        ini_refuse(ini, STATUS_UNSUPPORTED,
                   "Scanning Trajectory is %.40s; only ROUND is supported, and no helical scan", trajectory);
    const double positions = number(scanner, "Number Of Horizontal Offset Positions", 1),
                 parts = number(scanner, "Number of connected scans", 1);
    if (positions > 1)
        ini_refuse(ini, STATUS_UNSUPPORTED,
                   "Number Of Horizontal Offset Positions is %g, and joining images side by side is not "
                   "supported",
                   positions);
    if (parts > 1 && !is_a_part(scanner))
        ini_refuse(ini, STATUS_UNSUPPORTED,
                   "Number of connected scans is %g, and only recon and batch join them: name one part's own "
                   "log, NAME~00.log",
                   parts);
    else if (parts > 1 && !scanner->is_joined)
        warnings_add(scanner->source->findings.warnings, WARNING_CONNECTED_SCAN, parts);
}

static double white_level(struct scanner *scanner) {
    if (strcasecmp(text(scanner, "Flat Field Correction", "ON"), "OFF") == 0)
        return 0;
    if (text(scanner, "Reference Intensity", NULL))
        return ini_positive(&scanner->ini, SECTION, "Reference Intensity");
    return text(scanner, "Depth (bits)", NULL)
               ? exp2((double)ini_count(&scanner->ini, SECTION, "Depth (bits)", 32)) - 1
               : 0;
}

static void describe_files(struct scanner *scanner) {
    struct ini *ini = &scanner->ini;
    scanner->name = text(scanner, "Filename Prefix", NULL);
    if (text(scanner, "Filename Index Length", NULL))
        scanner->digits = ini_count(ini, SECTION, "Filename Index Length", 16);
    /* Some models count a preview among the files. */
    scanner->most_files = ini_count(ini, SECTION, "Number of Files", MAX_FRAMES);
    scanner->least_files = max64(1, scanner->most_files - 1);
    scanner->rows = ini_count(ini, SECTION, "Number of Rows", MAX_ROWS);
    scanner->columns = ini_count(ini, SECTION, "Number of Columns", MAX_COLUMNS);
    scanner->start_deg = number(scanner, "Scanning Start Angle", 0);
    scanner->step_deg =
        text(scanner, "Rotation Step (deg)", NULL) ? ini_positive(ini, SECTION, "Rotation Step (deg)") : NAN;
    scanner->white = white_level(scanner);
    scanner_note(scanner, "sample", scanner->name);
    scanner_note(scanner, "scanner", ini_text(ini, "System", "Scanner", NULL));
    scanner_note(scanner, "start_time", text(scanner, "Study Date and Time", NULL));
    const char *position =
        text(scanner, "Scanning position", text(scanner, "Vertical Object Position (mm)", ""));
    char *rest;
    const double position_mm = strtod(position, &rest);
    if (rest > position && *rest != ',' && isfinite(position_mm))
        json_object_set_new(scanner->source->metadata, "stage_z_m", json_real(position_mm / 1000));
}

/* The camera's own pixel size is nominal. The one at the axis is calibrated, and has the binning in it. */
static void describe_lengths(struct scanner *scanner) {
    struct ini *ini = &scanner->ini;
    const char *voxel_key = text(scanner, "Scaled Image Pixel Size (um)", NULL)
                                ? "Scaled Image Pixel Size (um)"
                                : "Image Pixel Size (um)";
    const double source_axis = scanner_positive(scanner, SECTION, "Object to Source (mm)", "source_axis"),
                 source_detector =
                     scanner_positive(scanner, SECTION, "Camera to Source (mm)", "source_detector"),
                 voxel_mm = scanner_positive(scanner, SECTION, voxel_key, "pixel_size") / 1000;
    scanner_set_mm(scanner, "source_axis", "Object to Source (mm)", source_axis);
    scanner_set_mm(scanner, "source_detector", "Camera to Source (mm)", source_detector);
    scanner_set_mm(scanner, "pixel_size", voxel_key, voxel_mm * source_detector / source_axis);
    if (isnan(source_axis + source_detector) && !isnan(voxel_mm))
        scanner_need(scanner, "pixel_size",
                     "without both distances, the camera's pixel is not known: give --pixel-size");

    const char *ratio_key =
        ini_text(ini, "System", "CameraXYRatio", NULL) ? "CameraXYRatio" : "Camera X/Y Ratio";
    const double ratio = ini_number(ini, "System", ratio_key, 1);
    if (ratio != 1)
        warnings_add(scanner->source->findings.warnings, WARNING_PIXELS_TAKEN_SQUARE, ratio_key, ratio);
}

static void describe_axis(struct scanner *scanner) {
    const char *direction = text(scanner, "Rotation Direction", "CC");
    if (strcasecmp(direction, "CC") == 0 || strcasecmp(direction, "CW") == 0)
        scanner_set(scanner, "rotation", "", json_string(strcasecmp(direction, "CC") == 0 ? "cw" : "ccw"));
    else
        scanner_need(scanner, "rotation", "Rotation Direction is '%.40s', not CC or CW: give --rotation",
                     direction);
    /* Lines count from the bottom. */
    if (text(scanner, "Optical Axis (line)", NULL))
        scanner_set(scanner, "center_row", "Optical Axis (line)",
                    json_real((double)(scanner->rows - 1) - number(scanner, "Optical Axis (line)", NAN)));
    const double roll_deg = fabs(number(scanner, "Image Rotation", 0));
    if (roll_deg > MAX_ROLL_DEGREES) {
        scanner_need(scanner, "detector_roll", "Image Rotation is over %d degrees: give --detector-roll",
                     (int)MAX_ROLL_DEGREES);
    } else if (!scanner_is_slight(tan(roll_deg * (M_PI / 180)) *
                                  (double)max64(scanner->rows, scanner->columns) / 2)) {
        scanner_set(scanner, "detector_roll", "Image Rotation", json_string("auto"));
        scanner->source->unsigned_roll_deg = roll_deg;
    }
}

void bruker_describe(struct scanner *scanner) {
    refuse_other_kinds(scanner);
    describe_files(scanner);
    describe_lengths(scanner);
    describe_axis(scanner);
}

bool bruker_has_whole(const char *path) {
    char whole[PATH_MAX];
    const char *tilde = strrchr(last_name(path), '~');
    return tilde &&
           snprintf(whole, sizeof whole, "%.*s%s", (int)(tilde - path), path, strrchr(path, '.')) <
               PATH_MAX &&
           access(whole, F_OK) == 0 && strspn(tilde + 1, "0123456789") == 2 &&
           tilde + 3 == strrchr(path, '.');
}

json_t *bruker_list_parts(const char *input, struct error *error) {
    struct scanner scanner = {0};
    json_t *parts = json_array();
    const bool is_log = scanner_find(&scanner, input, error) && has_suffix(scanner.path, ".log") &&
                        ini_read(&scanner.ini, scanner.path);
    const double stated =
        is_log && !is_a_part(&scanner) ? number(&scanner, "Number of connected scans", 1) : 1;
    const int count = stated > 1 && stated <= MOST_PARTS ? (int)stated : 0;
    for (int i = 0; parts && i < count; i++) {
        char path[PATH_MAX + 8];
        const char *suffix = strrchr(scanner.path, '.');
        snprintf(path, sizeof path, "%.*s~%02d%s", (int)(suffix - scanner.path), scanner.path, i, suffix);
        json_array_append_new(parts, json_string_nocheck(path));
        if (access(path, F_OK) != 0) {
            error_set(
                error, STATUS_INVALID,
                "%s: Number of connected scans is %d, but %s is missing: to reconstruct one part alone, "
                "name its own log, NAME~00.log",
                scanner.path, count, last_name(path));
            json_decref(parts);
            parts = NULL;
        }
    }
    ini_free(&scanner.ini);
    return parts;
}
