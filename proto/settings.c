#include "proto/settings.h"

#include "proto/limits.h"

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define SETTING(member, type, default_text)                                                                  \
    .name = #member, .kind = FIELD_##type, .offset = offsetof(struct settings, member),                      \
    .fallback = default_text
/* What a cone's automatic voxel follows from. */
#define VOXEL "bin voxel_size source_axis source_detector pixel_size"

const struct field settings_table[] = {
    {SETTING(center, REAL, "auto"), .min = -MAX_COLUMNS, .max = 2 * MAX_COLUMNS, .follows = "poses",
     .flags = NOT_FOR_SURVEY | FOR_PROJECTOR | FOR_PROJECTION | NOT_FOR_CENTER, .section = "Axis and region",
     .help = "Detector column of the rotation axis; the middle of N columns is (N-1)/2"},
    {SETTING(center_slope, REAL, "0"), .min = -0.2, .max = 0.2, .flags = NOT_WITH_POSES,
     .follows = "detector_roll poses",
     .help = "Columns by which the axis moves from one detector row to the next"},
    {SETTING(center_row, REAL, "auto"), .min = -MAX_ROWS, .max = 2 * MAX_ROWS,
     .flags = FOR_PROJECTOR | FOR_LOOK,
     .help =
         "Detector row of a cone's central ray, and where a sloping axis is at center; auto is the middle"},
    {SETTING(center_rows, RANGE, "auto"), .max = MAX_ROWS, .flags = NOT_FOR_LIVE, .follows = "center",
     .help = "Rows from which an automatic centre is found"},
    {SETTING(rows, RANGE, "all"), .max = MAX_ROWS, .flags = FOR_PROJECTION, .follows = "cone:slice_range",
     .help = "Detector rows to reconstruct, without B"},
    {SETTING(columns, RANGE, "all"), .max = MAX_COLUMNS, .flags = FOR_LOOK,
     .help = "Detector columns to use, without B"},
    {SETTING(frames, RANGE, "all"), .max = MAX_FRAMES, .flags = FOR_LOOK | NOT_FOR_LIVE,
     .help = "Projections to use, without B"},
    {SETTING(bin, INTEGER, "1"), .min = 1, .max = MAX_BIN, .flags = FOR_LOOK | NOT_FOR_CENTER,
     .help = "How many rows, and as many columns, are averaged into one"},
    {SETTING(size, INTEGER, "auto"), .min = 1, .max = MAX_SLICE_WIDTH,
     .follows = "bin columns beam voxel_size source_axis source_detector cone:pixel_size",
     .flags = NOT_FOR_SURVEY,
     .help = "Width of a slice in voxels; auto is the detector's, or an offset-axis scan's whole field"},
    {SETTING(roi, TEXT, "all"), .max = MAX_ROI_TEXT, .flags = NOT_FOR_SURVEY | NOT_FOR_LIVE | NOT_FOR_CENTER,
     .help = "Part of the slice to make, as TOP:BOTTOM,LEFT:RIGHT in its voxels"},
    {SETTING(rotation, CHOICE, "cw"), CHOICES("cw", "ccw"),
     .flags = FOR_PROJECTOR | FOR_LOOK | FOR_PROJECTION | NOT_WITH_POSES, .follows = "poses",
     .help = "How the sample turns as the angle grows, seen from above"},
    {SETTING(flip, CHOICE, "auto"), CHOICES("none", "columns", "rows", "both", "auto"), .flags = FOR_LOOK,
     .help = "What is mirrored in the frames; auto is as their file says, or else none"},
    {SETTING(detector_roll, REAL, "0"), .min = -MAX_ROLL_DEGREES, .max = MAX_ROLL_DEGREES, .word = "auto",
     .flags = FOR_PROJECTOR | FOR_LOOK | NOT_WITH_POSES, .follows = "center_slope poses",
     .help = "Degrees by which the detector is turned in its plane, with the sign of center_slope; or auto"},
    {SETTING(axis_tilt, REAL, "0"), .min = -MAX_TILT_DEGREES, .max = MAX_TILT_DEGREES, .word = "auto",
     .flags = FOR_PROJECTOR | FOR_LOOK | NOT_WITH_POSES, .follows = "poses",
     .help = "Degrees by which the axis leans along the beam, as in laminography; or auto"},
    {SETTING(helix_pitch, LENGTH, "0mm"), .min = -100, .max = 100,
     .flags = FOR_PROJECTOR | FOR_LOOK | NOT_WITH_POSES, .follows = "poses",
     .help = "How far the sample moves towards lower rows in each turn"},
    {SETTING(align, CHOICE, "none"), CHOICES("none", "auto"), .flags = NOT_FOR_LIVE | NOT_WITH_POSES,
     .help = "Whether to find how far each frame has drifted, and shift it back"},

    {SETTING(beam, CHOICE, "parallel"), CHOICES("parallel", "cone"), .flags = FOR_PROJECTOR | FOR_LOOK,
     .section = "Cone beam and volume",
     .help = "A cone needs source_axis, source_detector and pixel_size; a fan is a cone with one row"},
    {SETTING(detector, CHOICE, "flat"), CHOICES("flat", "arc"),
     .flags = FOR_PROJECTOR | FOR_LOOK | ONLY_CONE | NOT_WITH_POSES,
     .help = "For a cone: a plane, or an arc about the source"},
    {SETTING(source_axis, LENGTH, "none"), .min = 1e-9, .max = 1e9, .flags = FOR_PROJECTOR | ONLY_CONE,
     .help = "For a cone: from the source to the rotation axis"},
    {SETTING(source_detector, LENGTH, "none"), .min = 1e-9, .max = 1e9,
     .flags = FOR_PROJECTOR | FOR_LOOK | ONLY_CONE, .help = "For a cone: from the source to the detector"},
    {SETTING(pixel_height, LENGTH, "auto"), .min = 1e-10, .max = 1,
     .flags = FOR_PROJECTOR | FOR_LOOK | ONLY_CONE, .follows = "pixel_size",
     .help = "For a cone: from one detector row to the next; auto is pixel_size"},
    {SETTING(voxel_size, LENGTH, "auto"), .min = 1e-12, .max = 100,
     .flags = FOR_PROJECTOR | ONLY_OWN_SLICES | NOT_FOR_CENTER,
     .follows = "bin source_axis source_detector pixel_size",
     .help = "Where slices are not rows: a voxel's side; auto is the binned pixel, scaled to the axis"},
    {SETTING(slices, INTEGER, "auto"), .min = 1, .max = MAX_SLICE_WIDTH, .flags = ONLY_OWN_SLICES,
     .follows = VOXEL " pixel_height helix_pitch poses",
     .help = "Where slices are not rows: the volume's height in voxels; auto is the detector's, or all that "
             "a helix covers"},
    {SETTING(slice_range, RANGE, "all"), .max = MAX_ROWS, .flags = ONLY_OWN_SLICES | NOT_FOR_CENTER,
     .follows = VOXEL " pixel_height slices rows helix_pitch poses",
     .help = "Where slices are not rows: the slices to make, without B"},
    {SETTING(volume_offset_x, LENGTH, "0mm"), .min = -100, .max = 100,
     .flags = FOR_PROJECTOR | ONLY_OWN_SLICES | NOT_FOR_CENTER,
     .help = "Where slices are not rows: the x of the volume's middle"},
    {SETTING(volume_offset_y, LENGTH, "0mm"), .min = -100, .max = 100,
     .flags = FOR_PROJECTOR | ONLY_OWN_SLICES | NOT_FOR_CENTER, .help = "The y of the volume's middle"},
    {SETTING(volume_offset_z, LENGTH, "0mm"), .min = -100, .max = 100,
     .flags = FOR_PROJECTOR | ONLY_OWN_SLICES | NOT_FOR_CENTER,
     .help = "The z of the volume's middle, from the central ray towards higher rows"},

    {SETTING(values, CHOICE, "counts"), CHOICES("counts", "transmission", "attenuation"), .flags = FOR_LOOK,
     .section = "Flats and normalisation", .help = "What the frames hold"},
    {SETTING(white, REAL, "none"), .min = 1e-30, .max = 1e30, .follows = "flats", .flags = FOR_LOOK,
     .help = "Counts of the open beam, used in place of flats"},
    {SETTING(flats_before, INTEGER, "none"), .max = MAX_FLATS, .follows = "flats", .flags = FOR_LOOK,
     .help = "How many flats were taken before the projections, the rest after; interpolates between them"},
    {SETTING(normalize, CHOICE, "none"), CHOICES("none", "monitor", "air"), .flags = FOR_LOOK | NOT_FOR_LIVE,
     .help = "Scales each frame by its file's beam monitor, or each of its rows so that air is at 1"},
    {SETTING(air, TEXT, "auto"), .max = MAX_AIR_TEXT, .flags = NOT_FOR_LIVE, .follows = "normalize",
     .help =
         "For normalize: columns that see open beam, as A:B or A:B,C:D; auto is the outer 3% on each side"},

    {SETTING(checks, CHOICE, "all"), CHOICES("all", "none"), .flags = NOT_FOR_LIVE, .section = "Checks",
     .help = "Whether to look at the scan for bad frames, wrong levels and a wrong geometry"},
    {SETTING(bad_frames, CHOICE, "drop"), CHOICES("drop", "keep"), .flags = NOT_FOR_LIVE,
     .help = "What becomes of projections, flats and darks that are plainly not what they claim"},
    {SETTING(exclude_frames, TEXT, "none"), .max = MAX_FRAME_LIST, .flags = FOR_LOOK | NOT_FOR_LIVE,
     .follows = "bad_frames checks", .help = "Projections to leave out, such as 140:146,200"},
    {SETTING(overhang, CHOICE, "auto"), CHOICES("auto", "none", "left", "right", "both"),
     .flags = NOT_FOR_LIVE, .follows = "columns checks",
     .help =
         "Where the sample reaches beyond the detector; the side nearer the axis calls for offset weights"},

    {SETTING(zingers, REAL, "none"), .min = 1e-3, .max = 100, .flags = NOT_FOR_LIVE, .section = "Corrections",
     .help = "Replaces pixels that are brighter or darker than their neighbours by this share, such as 0.2"},
    {SETTING(delta_beta, REAL, "none"), .min = 1e-3, .max = 1e6, .flags = NOT_FOR_SURVEY | NOT_FOR_CENTER,
     .help = "Delta over beta; turns on Paganin's phase retrieval, with energy, distance and pixel_size"},
    {SETTING(energy, ENERGY, "none"), .min = 0.01, .max = 1e5, .flags = NOT_FOR_SURVEY,
     .help = "Energy of the beam"},
    {SETTING(distance, LENGTH, "none"), .max = 1000, .flags = NOT_FOR_SURVEY,
     .help = "Distance from the sample to the detector"},
    {SETTING(unsharp, TEXT, "none"), .max = MAX_UNSHARP_TEXT, .flags = NOT_FOR_SURVEY | NOT_FOR_CENTER,
     .help = "Sharpens the projections, as AMOUNT:SIGMA such as 1:1.5, with sigma in detector pixels"},
    {SETTING(beam_hardening, TEXT, "none"), .max = MAX_POLYNOMIAL_TEXT, .flags = NOT_FOR_SURVEY,
     .help = "Coefficients C1,C2,...: attenuation a becomes C1 a + C2 a^2 + ..."},
    {SETTING(rings, CHOICE, "none"), CHOICES("none", "vo", "sorting", "wavelet", "auto"),
     .flags = NOT_FOR_SURVEY | FOR_LOOK | NOT_FOR_LIVE | NOT_FOR_CENTER,
     .help = "Ring removal; vo is sorting after steps for dead and large stripes, and auto chooses from the "
             "data"},
    {SETTING(rings_size, INTEGER, "21"), .min = 3, .max = MAX_STRIPE_WINDOW, .flags = NOT_FOR_SURVEY,
     .help = "Strength of vo and sorting: the odd width of their median, in binned columns"},
    {SETTING(rings_large_size, INTEGER, "51"), .min = 3, .max = MAX_STRIPE_WINDOW, .flags = NOT_FOR_SURVEY,
     .help = "For vo: the odd width of the median that finds dead and large stripes"},
    {SETTING(rings_snr, REAL, "3"), .min = 1, .max = 1000, .flags = NOT_FOR_SURVEY,
     .help = "For vo: how far a dead or large stripe must stand out; less finds more"},
    {SETTING(rings_levels, INTEGER, "5"), .min = 1, .max = MAX_WAVELET_LEVELS, .flags = NOT_FOR_SURVEY,
     .help = "For wavelet: levels of the transform; more reach wider rings"},
    {SETTING(rings_sigma, REAL, "1"), .min = 0.1, .max = 20, .flags = NOT_FOR_SURVEY,
     .help = "Strength of wavelet: the width of the damped band, in cycles per scan"},

    {SETTING(method, CHOICE, "fbp"), CHOICES("fbp", "sirt", "cgls", "fourier", "tv"),
     .flags = NOT_FOR_SURVEY | NOT_FOR_LIVE | NOT_FOR_CENTER, .section = "Method",
     .help = "fbp is filtered back-projection, or FDK for a cone. fourier is faster, for a parallel beam. "
             "The others iterate; tv suits few or noisy views"},
    {SETTING(projector, CHOICE, "joseph"), CHOICES("joseph", "fourier"),
     .flags =
         NOT_FOR_SURVEY | FOR_PROJECTOR | FOR_PROJECTION | ONLY_ITERATIVE | NOT_FOR_LIVE | NOT_FOR_CENTER,
     .follows = "method",
     .help =
         "For projection and iteration; fourier is for an upright parallel beam, and faster with many views"},
    {SETTING(iterations, INTEGER, "auto"), .min = 1, .max = MAX_ITERATIONS,
     .flags = NOT_FOR_SURVEY | ONLY_ITERATIVE | NOT_FOR_LIVE | NOT_FOR_CENTER, .follows = "method",
     .help = "How many; auto is 100 for sirt, 20 for cgls and 60 for tv"},
    {SETTING(tv_weight, REAL, "auto"), .max = 1e30,
     .flags = NOT_FOR_SURVEY | ONLY_TV | NOT_FOR_LIVE | NOT_FOR_CENTER, .follows = "method",
     .help = "For tv: more gives smoother slices; auto follows the noise"},
    {SETTING(nonnegative, BOOL, "false"),
     .flags = NOT_FOR_SURVEY | ONLY_BOUNDED | NOT_FOR_LIVE | NOT_FOR_CENTER, .follows = "method",
     .help = "For sirt and tv: keep every voxel at zero or above"},
    {SETTING(filter, CHOICE, "ramp"),
     CHOICES("ramp", "shepp-logan", "cosine", "hamming", "hann", "parzen", "butterworth", "none"),
     .flags = NOT_FOR_SURVEY,
     .help = "Filter of the back-projection; those after ramp trade sharpness for less noise"},
    {SETTING(padding, CHOICE, "edge"), CHOICES("edge", "zero"), .flags = NOT_FOR_SURVEY,
     .help = "What lies beyond the detector's ends"},
    {SETTING(mask, CHOICE, "circle"), CHOICES("circle", "none"), .flags = NOT_FOR_SURVEY,
     .help = "Whether voxels outside the inscribed circle, or a cone's field, are set to zero"},
    {SETTING(weighting, CHOICE, "auto"), CHOICES("auto", "uniform", "offset", "parker"),
     .flags = NOT_FOR_SURVEY | NOT_FOR_CENTER, .follows = "columns beam cone:angles cone:frames",
     .help = "How rays that were measured twice are shared"},
    {SETTING(interpolation, CHOICE, "linear"), CHOICES("linear", "nearest", "oversampled"),
     .flags = NOT_FOR_SURVEY | NOT_FOR_LIVE, .help = "Interpolation between detector columns"},
    {SETTING(precision, CHOICE, "mixed"), CHOICES("mixed", "single"),
     .flags = NOT_FOR_SURVEY | FOR_PROJECTOR | FOR_PROJECTION | NOT_FOR_LIVE,
     .help = "Arithmetic; mixed allows float16 operands"},
    {SETTING(kernel, TEXT, "auto"), .max = MAX_KERNEL_NAME,
     .flags = NOT_FOR_SURVEY | NOT_FOR_LIVE | NOT_FOR_CENTER,
     .help = "Back-projector; `tomoctl status` lists each device's"},

    {SETTING(pixel_size, LENGTH, "none"), .min = 1e-10, .max = 1,
     .flags = FOR_PROJECTOR | FOR_LOOK | FOR_PROJECTION, .section = "Units and output",
     .help = "Width of a detector pixel"},
    {SETTING(unit, CHOICE, "1/voxel"), CHOICES("1/voxel", "1/mm", "1/cm"),
     .flags = NOT_FOR_SURVEY | FOR_PROJECTION, .help = "Unit of the attenuation"},
    {SETTING(output_type, CHOICE, "float32"), CHOICES("float32", "float16", "uint16", "uint8"),
     .flags = NOT_FOR_SURVEY | FOR_PROJECTION | NOT_FOR_LIVE | NOT_FOR_CENTER, .help = "Type of the voxels"},
    {SETTING(output_range, INTERVAL, "none"), .min = -1e30, .max = 1e30,
     .flags = NOT_FOR_SURVEY | FOR_PROJECTION | NOT_FOR_LIVE | NOT_FOR_CENTER, .follows = "output_type",
     .word = "auto",
     .help = "Values that become 0 and the largest integer in uint16 and uint8 output; or auto, from the "
             "volume's percentiles"},
    {SETTING(series, TEXT, "none"), .max = MAX_SERIES_TEXT, .flags = NOT_FOR_LIVE | NOT_FOR_CENTER,
     .help = "FRAMES or FRAMES:STEP: a volume for each window of so many frames, as [t, z, y, x]"},
    {0},
};

const char *setting_choice(const char *name, int choice) {
    return fields_find(settings_table, name)->choices[choice];
}

const struct field *settings_find_given(const struct settings *settings, unsigned with, unsigned without) {
    struct settings defaults;
    fields_set_defaults(settings_table, &defaults);
    for (const struct field *field = settings_table; field->name; field++) {
        if ((with && !(field->flags & with)) || field->flags & without)
            continue;
        json_t *given = field_to_json(field, settings), *usual = field_to_json(field, &defaults);
        const bool same = json_equal(given, usual);
        json_decref(given);
        json_decref(usual);
        if (!same)
            return field;
    }
    return NULL;
}

bool settings_check_taken(const struct settings *settings, unsigned flag, const char *taker,
                          struct error *error) {
    const struct field *given = settings_find_given(settings, 0, flag);
    char taken[384] = "";
    int used = 0;
    for (const struct field *field = settings_table; given && field->name; field++)
        if (field->flags & flag)
            used += snprintf(taken + used, sizeof taken - (size_t)used, used ? ", %s" : "%s", field->name);
    return !given || fail(error, STATUS_INVALID, "%s does not take the setting %s, but only %s", taker,
                          given->name, taken);
}

void settings_drop(json_t *values, unsigned flags) {
    for (const struct field *field = settings_table; field->name; field++)
        if (field->flags & flags)
            json_object_del(values, field->name);
}

json_t *settings_pick(const struct settings *settings, unsigned flags) {
    json_t *values = json_object();
    for (const struct field *field = settings_table; field->name; field++)
        if (field->flags & flags)
            json_object_set_new(values, field->name, field_to_json(field, settings));
    return values;
}
