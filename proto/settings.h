/* The one table of job settings. A setting has the same name in the protocol, the library and,
 * with hyphens, on the command line. Unset values are as described in fields.h. */
#pragma once

#include "proto/fields.h"

enum { ROTATION_CW, ROTATION_CCW };
enum flip { FLIP_NONE, FLIP_COLUMNS, FLIP_ROWS, FLIP_BOTH, FLIP_AUTO }; /* the second and third are bits */
enum { VALUES_COUNTS, VALUES_TRANSMISSION, VALUES_ATTENUATION };
enum { CHECKS_ALL, CHECKS_NONE };
enum { BAD_FRAMES_DROP, BAD_FRAMES_KEEP };
enum { OVERHANG_AUTO, OVERHANG_NONE, OVERHANG_LEFT, OVERHANG_RIGHT, OVERHANG_BOTH };
enum { NORMALIZE_NONE, NORMALIZE_MONITOR, NORMALIZE_AIR };
enum { STRIPES_NONE, STRIPES_VO, STRIPES_SORTING, STRIPES_WAVELET, STRIPES_AUTO };
enum {
    FILTER_RAMP,
    FILTER_SHEPP_LOGAN,
    FILTER_COSINE,
    FILTER_HAMMING,
    FILTER_HANN,
    FILTER_PARZEN,
    FILTER_BUTTERWORTH,
    FILTER_NONE
};
enum { PADDING_EDGE, PADDING_ZERO };
enum { MASK_CIRCLE, MASK_NONE };
enum { WEIGHTING_AUTO, WEIGHTING_UNIFORM, WEIGHTING_OFFSET, WEIGHTING_PARKER };
enum { BEAM_PARALLEL, BEAM_CONE };
enum { DETECTOR_FLAT, DETECTOR_ARC };
enum { ALIGN_NONE, ALIGN_AUTO };
/* The last two are no choices of the setting, but what a job on a volume does, and a projector. */
enum {
    METHOD_FBP,
    METHOD_SIRT,
    METHOD_CGLS,
    METHOD_FOURIER,
    METHOD_TV,
    METHOD_PROJECT,
    METHOD_CALL,
    METHOD_COUNT
};
enum { PROJECTOR_JOSEPH, PROJECTOR_FOURIER };
/* The last is no choice either, but what the Fourier method does. */
enum { INTERPOLATION_LINEAR, INTERPOLATION_NEAREST, INTERPOLATION_OVERSAMPLED, INTERPOLATION_BAND_LIMITED };
enum { PRECISION_MIXED, PRECISION_SINGLE };
enum { UNIT_PER_VOXEL, UNIT_PER_MM, UNIT_PER_CM };

#define MAX_SERIES_TEXT 31

/* Where a setting applies. A geometry's row and a method's say which of the ONLY_ kinds they take. */
enum setting_flag {
    ONLY_CONE = 1,
    ONLY_ITERATIVE = 2,
    ONLY_BOUNDED = 4,      /* methods that can keep voxels within bounds */
    FOR_PROJECTION = 8,    /* a forward projection refuses all others */
    NOT_FOR_LIVE = 16,     /* live views leave it out */
    NOT_FOR_CENTER = 32,   /* it only shapes slices, so a job that is after the centre leaves it out */
    FOR_LOOK = 64,         /* the findings of the checks depend on it */
    ONLY_OWN_SLICES = 128, /* geometries whose slices are not detector rows */
    NOT_WITH_POSES = 256,
    ONLY_TV = 512,
    FOR_PROJECTOR = 1024, /* a projector refuses all others */
    NOT_FOR_SURVEY = 2048 /* a client that has surveyed a scan may change it without another survey */
};
#define ONLY_SOME_GEOMETRIES (ONLY_CONE | ONLY_OWN_SLICES)
#define ONLY_SOME_METHODS (ONLY_ITERATIVE | ONLY_BOUNDED | ONLY_TV)

#define MAX_KERNEL_NAME 23
#define MAX_ROI_TEXT 31
#define MAX_POLYNOMIAL_TEXT 159
#define MAX_FRAME_LIST 1023
#define MAX_AIR_TEXT 31
#define MAX_UNSHARP_TEXT 47
#define MAX_BIN 32
#define MAX_STRIPE_WINDOW 255
#define MAX_WAVELET_LEVELS 10
#define MAX_ITERATIONS 10000
/* Beyond this center_slope, filtering along a cone's detector rows would no longer do for level lines. */
#define MAX_CONE_SLOPE 0.035
#define MAX_ROLL_DEGREES 45
#define MAX_TILT_DEGREES 80

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped as the table is
struct settings {
    double center, center_slope, center_row;
    struct range center_rows;
    struct range rows, columns, frames;
    int64_t bin, size;
    char roi[MAX_ROI_TEXT + 1];
    int rotation, flip;
    double detector_roll, axis_tilt; /* degrees */
    double helix_pitch;              /* metres */
    int align;

    int beam, detector;
    double source_axis, source_detector, pixel_height, voxel_size; /* metres, like the offsets */
    int64_t slices;
    struct range slice_range;
    double volume_offset_x, volume_offset_y, volume_offset_z;

    int values;
    double white;
    int64_t flats_before;
    int normalize;
    char air[MAX_AIR_TEXT + 1];

    int checks, bad_frames, overhang;
    char exclude_frames[MAX_FRAME_LIST + 1];

    double zingers;
    double delta_beta, energy, distance; /* keV and metres */
    char unsharp[MAX_UNSHARP_TEXT + 1];
    char beam_hardening[MAX_POLYNOMIAL_TEXT + 1];
    int rings;
    int64_t rings_size, rings_large_size, rings_levels;
    double rings_snr, rings_sigma;

    int method, projector;
    int64_t iterations;
    double tv_weight;
    bool nonnegative;
    int filter, padding, mask, weighting;
    int interpolation, precision;
    char kernel[MAX_KERNEL_NAME + 1];

    double pixel_size; /* metres */
    int unit;
    int output_type;              /* enum pixel_type */
    struct interval output_range; /* infinite for auto */
    char series[MAX_SERIES_TEXT + 1];
};

extern const struct field settings_table[];
/* The word for a choice, such as "hann". */
const char *setting_choice(const char *name, int choice);
/* The first setting that is not at its default, has none of the flags `without`, and has one of `with` unless
 * that is 0. NULL if there is none. */
const struct field *settings_find_given(const struct settings *settings, unsigned with, unsigned without);
/* Refuses those that lack the flag. `taker` is as in "... does not take". */
bool settings_check_taken(const struct settings *settings, unsigned flag, const char *taker,
                          struct error *error);
/* Deletes the settings with any of these flags from a JSON object. */
void settings_drop(json_t *values, unsigned flags);
/* A new object of those with any of them. */
json_t *settings_pick(const struct settings *settings, unsigned flags);
