#include "proto/settings.h"

#include "proto/limits.h"

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define SETTING(member, type, default_text)                                                                  \
    .name = #member, .kind = FIELD_##type, .offset = offsetof(struct settings, member),                      \
    .fallback = default_text

const struct field settings_table[] = {
    {SETTING(center, REAL, "auto"), .min = -MAX_COLUMNS, .max = 2 * MAX_COLUMNS,
     .help = "Detector column of the rotation axis; the middle of N columns is (N-1)/2"},
    {SETTING(center_rows, RANGE, "auto"), .max = MAX_ROWS,
     .help = "Rows from which an automatic centre is found"},
    {SETTING(rows, RANGE, "all"), .max = MAX_ROWS, .help = "Detector rows to reconstruct, without B"},
    {SETTING(frames, RANGE, "all"), .max = MAX_FRAMES, .help = "Projections to use, without B"},
    {SETTING(size, INTEGER, "auto"), .min = 1, .max = MAX_SLICE_WIDTH,
     .help = "Width of a slice in voxels; auto is the detector's, or an offset-axis scan's whole field"},
    {SETTING(rotation, CHOICE, "cw"), CHOICES("cw", "ccw"),
     .help = "How the sample turns as the angle grows, seen from above"},

    {SETTING(values, CHOICE, "counts"), CHOICES("counts", "transmission", "attenuation"),
     .help = "What the frames hold"},
    {SETTING(white, REAL, "none"), .min = 1e-30, .max = 1e30,
     .help = "Counts of the open beam, used in place of flats"},

    {SETTING(filter, CHOICE, "ramp"),
     CHOICES("ramp", "shepp-logan", "cosine", "hamming", "hann", "parzen", "butterworth", "none"),
     .help = "Filter"},
    {SETTING(padding, CHOICE, "edge"), CHOICES("edge", "zero"),
     .help = "What lies beyond the detector's ends"},
    {SETTING(mask, CHOICE, "circle"), CHOICES("circle", "none"),
     .help = "Whether voxels outside the inscribed circle are set to zero"},
    {SETTING(weighting, CHOICE, "auto"), CHOICES("auto", "uniform", "offset"),
     .help = "How rays that were measured twice are shared"},
    {SETTING(interpolation, CHOICE, "linear"), CHOICES("linear", "nearest", "oversampled"),
     .help = "Interpolation between detector columns"},
    {SETTING(precision, CHOICE, "mixed"), CHOICES("mixed", "single"),
     .help = "Arithmetic; mixed allows float16 operands"},
    {SETTING(kernel, TEXT, "auto"), .max = MAX_KERNEL_NAME,
     .help = "Back-projector; `tomoctl status` lists each device's"},

    {SETTING(pixel_size, LENGTH, "none"), .min = 1e-10, .max = 1, .help = "Width of a detector pixel"},
    {SETTING(unit, CHOICE, "1/voxel"), CHOICES("1/voxel", "1/mm", "1/cm"), .help = "Unit of the attenuation"},
    {SETTING(output_type, CHOICE, "float32"), CHOICES("float32", "float16", "uint16", "uint8"),
     .help = "Type of the voxels"},
    {SETTING(output_range, INTERVAL, "none"), .min = -1e30, .max = 1e30,
     .help = "Values that become 0 and the largest integer in uint16 and uint8 output"},
    {0},
};
