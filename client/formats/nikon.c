/* Nikon's .xtekct and .xtekhelixct files. Lengths are millimetres and angles degrees. docs/files.md says what
 * the signs rest on. */
#include <math.h>
#include <string.h>

#include "client/formats/scanner.h"
#include "proto/settings.h"

static bool is_helical(struct scanner *scanner) {
    return ini_has_section(&scanner->ini, "XTekHelixCT");
}

static const char *section(struct scanner *scanner) {
    return is_helical(scanner) ? "XTekHelixCT" : "XTekCT";
}

static double number(struct scanner *scanner, const char *key, double fallback) {
    return ini_number(&scanner->ini, section(scanner), key, fallback);
}

static bool has(struct scanner *scanner, const char *key) {
    return ini_text(&scanner->ini, section(scanner), key, NULL);
}

static void refuse_other_kinds(struct scanner *scanner) {
    struct ini *ini = &scanner->ini;
    if (!ini_has_section(ini, section(scanner)))
        ini_refuse(ini, STATUS_INVALID, "it has no section [XTekCT]");
    const char *units = ini_text(ini, section(scanner), "Units", "mm");
    if (strcasecmp(units, "mm") != 0)
        ini_refuse(ini, STATUS_UNSUPPORTED, "Units is '%.40s'; only mm is supported", units);
    const double increment = number(scanner, "Increment", 1);
    if (increment != 1)
        ini_refuse(ini, STATUS_UNSUPPORTED, "Increment is %g; only a scan that uses every file is supported",
                   increment);
}

static void describe_files(struct scanner *scanner) {
    struct ini *ini = &scanner->ini;
    const char *name = ini_text(ini, section(scanner), "Name", NULL);
    scanner->subfolder = ini_text(ini, section(scanner), "InputFolderName", "");
    scanner->name = ini_text(ini, section(scanner), "InputName", name);
    scanner->separator = ini_text(ini, section(scanner), "InputSeparator", "_");
    /* The scanner may save one more, which closes the turn. */
    scanner->least_files = scanner->most_files = ini_count(ini, section(scanner), "Projections", MAX_FRAMES);
    scanner->rows = ini_count(ini, section(scanner), "DetectorPixelsY", MAX_ROWS);
    scanner->columns = ini_count(ini, section(scanner), "DetectorPixelsX", MAX_COLUMNS);
    scanner->start_deg = number(scanner, "InitialAngle", 0);
    scanner->step_deg = has(scanner, "AngularStep") ? number(scanner, "AngularStep", NAN) : NAN;
    if (scanner->step_deg == 0)
        ini_refuse(ini, STATUS_INVALID, "AngularStep is 0");
    scanner->lists_angles = strcasecmp(ini_text(ini, "CTPro", "AngleFile_Use", "False"), "True") == 0;
    scanner->may_lack_list =
        strcasecmp(ini_text(ini, "CTPro", "AngleFile_IgnoreErrors", "False"), "True") == 0;
    scanner->white = has(scanner, "WhiteLevel") ? ini_positive(ini, section(scanner), "WhiteLevel") : 0;
    scanner_note(scanner, "sample", name);
    scanner_note(scanner, "scanner", "Nikon");
}

/* An upright circle takes a slight roll as a slope. `across` is the tangent of the roll's angle. */
static void describe_roll(struct scanner *scanner, const char *key, double across, double aspect) {
    const double tilt_rad = number(scanner, "ObjectTilt", 0) * (M_PI / 180), slope = across / aspect;
    const bool is_tilted = !scanner_is_slight(tilt_rad * (double)max64(scanner->rows, scanner->columns) / 2);
    if (is_tilted)
        scanner_set(scanner, "axis_tilt", "ObjectTilt",
                    json_real(asin(sin(tilt_rad) / hypot(1, isnan(across) ? 0 : across)) * (180 / M_PI)));
    if (across == 0)
        return;
    if (isnan(slope))
        scanner_need(scanner, "center_slope", "%s needs the pixel's size: give --center-slope", key);
    else if (is_tilted || fabs(slope) > MAX_CONE_SLOPE)
        scanner_set(scanner, "detector_roll", key, json_real(atan(across / cos(tilt_rad)) * (180 / M_PI)));
    else
        scanner_set(scanner, "center_slope", key, json_real(slope));
}

/* Newer files give the axis at the object, and a helix's at both its ends. Older ones give its shadow at the
 * detector's top and bottom. */
static void describe_axis(struct scanner *scanner, double source_detector, double magnification, double width,
                          double height) {
    const double top = number(scanner, "CentreOfRotationTop", number(scanner, "CentreOfRotation", 0)),
                 bottom = number(scanner, "CentreOfRotationBottom", top);
    const double start = is_helical(scanner) ? number(scanner, "ObjectOffsetXStart", 0) : 0,
                 end = is_helical(scanner) ? number(scanner, "ObjectOffsetXEnd", start) : 0;
    const bool has_ends = start != 0 || end != 0, has_offset = has_ends || has(scanner, "ObjectOffsetX");
    const char *offset_key = has_ends     ? "ObjectOffsetXStart"
                             : has_offset ? "ObjectOffsetX"
                                          : "CentreOfRotationTop";
    const double stated_offset = has_ends     ? (start + end) / 2
                                 : has_offset ? number(scanner, offset_key, 0)
                                              : (top + bottom) / 2;
    const double offset = stated_offset * (has_offset ? magnification : 1);
    const double detector_x = number(scanner, "DetectorOffsetX", 0), center = (offset - detector_x) / width;
    /* It is zero until Nikon's software has measured it. */
    if ((has_ends || stated_offset != 0) && isnan(center)) {
        scanner_need(scanner, "center", "%s needs the lengths that are missing: give --center", offset_key);
    } else if (has_ends || stated_offset != 0) {
        scanner_set(scanner, "center", offset_key, json_real((double)(scanner->columns - 1) / 2 + center));
        scanner->drift_columns = has_ends ? (end - start) * magnification / width : 0;
    }
    if (has(scanner, "ObjectRoll"))
        describe_roll(scanner, "ObjectRoll", tan(number(scanner, "ObjectRoll", 0) * (M_PI / 180)),
                      width / height);
    else
        describe_roll(scanner, "CentreOfRotationTop less CentreOfRotationBottom",
                      bottom == top ? 0 : (bottom - top) / height / (double)scanner->rows, width / height);

    /* The detector faces the source, not the axis, so a far-off axis sees it turned. */
    const double half = (double)scanner->columns / 2 * width;
    const double error_columns = fabs(offset) * pow(half / source_detector, 2) / width;
    if (error_columns > 0.5)
        warnings_add(scanner->source->findings.warnings, WARNING_OFFSET_AS_SHIFT, offset_key, error_columns);
}

static void describe_height(struct scanner *scanner, double height) {
    const double offset = number(scanner, "DetectorOffsetY", 0), rows = offset / height;
    if (offset != 0 && isnan(rows))
        scanner_need(scanner, "center_row", "DetectorOffsetY needs the pixel's size: give --center-row");
    else if (fabs(rows) > 0)
        scanner_set(scanner, "center_row", "DetectorOffsetY",
                    json_real((double)(scanner->rows - 1) / 2 + rows));
}

/* It would only scale the volume, so the pictures cannot tell its direction. */
static void warn_of_offset_along_beam(struct scanner *scanner, double source_axis, double voxel_mm) {
    const double offset = number(scanner, "ObjectOffsetY", 0);
    if (offset != 0 && !isnan(source_axis) && !scanner_is_slight(offset / voxel_mm))
        warnings_add(scanner->source->findings.warnings, WARNING_OFFSET_ALONG_BEAM, offset,
                     100 * fabs(offset) / source_axis);
}

static void describe_helix(struct scanner *scanner) {
    scanner->pitch_mm = is_helical(scanner) ? number(scanner, "Pitch", 0) : 0;
    if (is_helical(scanner) && scanner->pitch_mm == 0)
        scanner_need(scanner, "helix_pitch", "[XTekHelixCT] has no Pitch: give --helix-pitch");
}

static void warn_of_beam_hardening(struct scanner *scanner) {
    if (number(scanner, "CoefX1", 1) != 1 || number(scanner, "CoefX2", 0) != 0 ||
        number(scanner, "CoefX3", 0) != 0 || number(scanner, "CoefX4", 0) != 0 ||
        has(scanner, "BeamHardeningLUTFile"))
        warnings_add(scanner->source->findings.warnings, WARNING_HARDENING_IGNORED);
}

void nikon_describe(struct scanner *scanner) {
    refuse_other_kinds(scanner);
    describe_files(scanner);
    const double source_axis = scanner_positive(scanner, section(scanner), "SrcToObject", "source_axis"),
                 source_detector =
                     scanner_positive(scanner, section(scanner), "SrcToDetector", "source_detector"),
                 width = scanner_positive(scanner, section(scanner), "DetectorPixelSizeX", "pixel_size"),
                 height = scanner_positive(scanner, section(scanner), "DetectorPixelSizeY", "pixel_height");
    scanner_set_mm(scanner, "source_axis", "SrcToObject", source_axis);
    scanner_set_mm(scanner, "source_detector", "SrcToDetector", source_detector);
    scanner_set_mm(scanner, "pixel_size", "DetectorPixelSizeX", width);
    if (height != width)
        scanner_set_mm(scanner, "pixel_height", "DetectorPixelSizeY", height);
    scanner_set(scanner, "rotation", "", json_string("ccw"));
    describe_axis(scanner, source_detector, source_detector / source_axis, width, height);
    describe_height(scanner, height);
    describe_helix(scanner);
    warn_of_offset_along_beam(scanner, source_axis, width * source_axis / source_detector);
    warn_of_beam_hardening(scanner);
}
