/* Nikon's .xtekct files. Lengths are millimetres and angles degrees. docs/files.md says what the signs rest
 * on. */
#include <math.h>
#include <string.h>

#include "client/formats/scanner.h"
#include "proto/settings.h"

#define SECTION "XTekCT"

static double number(struct scanner *scanner, const char *key, double fallback) {
    return ini_number(&scanner->ini, SECTION, key, fallback);
}

static bool has(struct scanner *scanner, const char *key) {
    return ini_text(&scanner->ini, SECTION, key, NULL);
}

static void refuse_other_kinds(struct scanner *scanner) {
    struct ini *ini = &scanner->ini;
    if (ini_has_section(ini, "XTekHelixCT"))
        ini_refuse(ini, STATUS_UNSUPPORTED,
                   "[XTekHelixCT] is a helical scan; only circular ones are supported");
    if (!ini_has_section(ini, SECTION))
        ini_refuse(ini, STATUS_INVALID, "it has no section [" SECTION "]");
    const char *units = ini_text(ini, SECTION, "Units", "mm");
    if (strcasecmp(units, "mm") != 0)
        ini_refuse(ini, STATUS_UNSUPPORTED, "Units is '%.40s'; only mm is supported", units);
    const double tilt = number(scanner, "ObjectTilt", 0), increment = number(scanner, "Increment", 1);
    const double reach =
        fmax(number(scanner, "DetectorPixelsX", 0), number(scanner, "DetectorPixelsY", 0)) / 2;
    if (!scanner_is_slight(tilt * (M_PI / 180) * reach))
        ini_refuse(ini, STATUS_UNSUPPORTED,
                   "ObjectTilt is %g degrees, and an axis that leans along the beam is not supported. To do "
                   "without it, set it to 0 in a copy of the file",
                   tilt);
    if (increment != 1)
        ini_refuse(ini, STATUS_UNSUPPORTED, "Increment is %g; only a scan that uses every file is supported",
                   increment);
}

static void describe_files(struct scanner *scanner) {
    struct ini *ini = &scanner->ini;
    const char *name = ini_text(ini, SECTION, "Name", NULL);
    scanner->subfolder = ini_text(ini, SECTION, "InputFolderName", "");
    scanner->name = ini_text(ini, SECTION, "InputName", name);
    scanner->separator = ini_text(ini, SECTION, "InputSeparator", "_");
    /* The scanner may save one more, which closes the turn. */
    scanner->least_files = scanner->most_files = ini_count(ini, SECTION, "Projections", MAX_FRAMES);
    scanner->rows = ini_count(ini, SECTION, "DetectorPixelsY", MAX_ROWS);
    scanner->columns = ini_count(ini, SECTION, "DetectorPixelsX", MAX_COLUMNS);
    scanner->start_deg = number(scanner, "InitialAngle", 0);
    scanner->step_deg = has(scanner, "AngularStep") ? number(scanner, "AngularStep", NAN) : NAN;
    if (scanner->step_deg == 0)
        ini_refuse(ini, STATUS_INVALID, "AngularStep is 0");
    scanner->lists_angles = strcasecmp(ini_text(ini, "CTPro", "AngleFile_Use", "False"), "True") == 0;
    scanner->may_lack_list =
        strcasecmp(ini_text(ini, "CTPro", "AngleFile_IgnoreErrors", "False"), "True") == 0;
    scanner->white = has(scanner, "WhiteLevel") ? ini_positive(ini, SECTION, "WhiteLevel") : 0;
    scanner_note(scanner, "sample", name);
    scanner_note(scanner, "scanner", "Nikon");
}

/* Newer files give the axis at the object. Older ones give its shadow at the detector's top and bottom. */
static void describe_axis(struct scanner *scanner, double source_detector, double magnification, double width,
                          double height) {
    const double top = number(scanner, "CentreOfRotationTop", number(scanner, "CentreOfRotation", 0)),
                 bottom = number(scanner, "CentreOfRotationBottom", top);
    const bool has_offset = has(scanner, "ObjectOffsetX"), has_roll = has(scanner, "ObjectRoll");
    const char *offset_key = has_offset ? "ObjectOffsetX" : "CentreOfRotationTop",
               *roll_key = has_roll ? "ObjectRoll" : "CentreOfRotationTop less CentreOfRotationBottom";
    const double stated_offset = has_offset ? number(scanner, offset_key, 0) : (top + bottom) / 2,
                 stated_roll = has_roll ? tan(number(scanner, roll_key, 0) * (M_PI / 180)) : bottom - top;
    const double offset = stated_offset * (has_offset ? magnification : 1);
    const double slope =
        has_roll ? stated_roll * height / width : stated_roll / width / (double)scanner->rows;
    const double detector_x = number(scanner, "DetectorOffsetX", 0), center = (offset - detector_x) / width;
    /* It is zero until Nikon's software has measured it. */
    if (stated_offset != 0 && isnan(center))
        scanner_need(scanner, "center", "%s needs the lengths that are missing: give --center", offset_key);
    else if (stated_offset != 0)
        scanner_set(scanner, "center", offset_key, json_real((double)(scanner->columns - 1) / 2 + center));
    if (stated_roll != 0 && isnan(slope))
        scanner_need(scanner, "center_slope", "%s needs the pixel's size: give --center-slope", roll_key);
    else if (fabs(slope) > MAX_CONE_SLOPE)
        scanner_need(scanner, "center_slope",
                     "%s makes the axis move %.4g columns per row, but the limit is %g: --center-slope "
                     "overrides it",
                     roll_key, slope, MAX_CONE_SLOPE);
    else if (stated_roll != 0)
        scanner_set(scanner, "center_slope", roll_key, json_real(slope));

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

static void refuse_offset_along_beam(struct scanner *scanner, double voxel_mm) {
    const double offset = number(scanner, "ObjectOffsetY", 0);
    if (offset != 0 && !scanner_is_slight(offset / voxel_mm))
        scanner_need(
            scanner, "source_axis",
            "ObjectOffsetY is %g mm, and its direction is not known: give the true distance as --source-axis",
            offset);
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
    const double source_axis = scanner_positive(scanner, SECTION, "SrcToObject", "source_axis"),
                 source_detector = scanner_positive(scanner, SECTION, "SrcToDetector", "source_detector"),
                 width = scanner_positive(scanner, SECTION, "DetectorPixelSizeX", "pixel_size"),
                 height = scanner_positive(scanner, SECTION, "DetectorPixelSizeY", "pixel_height");
    scanner_set_mm(scanner, "source_axis", "SrcToObject", source_axis);
    scanner_set_mm(scanner, "source_detector", "SrcToDetector", source_detector);
    scanner_set_mm(scanner, "pixel_size", "DetectorPixelSizeX", width);
    if (height != width)
        scanner_set_mm(scanner, "pixel_height", "DetectorPixelSizeY", height);
    scanner_set(scanner, "rotation", "", json_string("ccw"));
    describe_axis(scanner, source_detector, source_detector / source_axis, width, height);
    describe_height(scanner, height);
    refuse_offset_along_beam(scanner, width * source_axis / source_detector);
    warn_of_beam_hardening(scanner);
}
