/* The one table of job settings. A setting has the same name in the protocol, the library and,
 * with hyphens, on the command line. Unset values are as described in fields.h. */
#ifndef PROTO_SETTINGS_H
#define PROTO_SETTINGS_H

#include "proto/fields.h"

enum { ROTATION_CW, ROTATION_CCW };
enum { VALUES_COUNTS, VALUES_TRANSMISSION, VALUES_ATTENUATION };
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
enum { WEIGHTING_AUTO, WEIGHTING_UNIFORM, WEIGHTING_OFFSET };
enum { INTERPOLATION_LINEAR, INTERPOLATION_NEAREST, INTERPOLATION_OVERSAMPLED };
enum { PRECISION_MIXED, PRECISION_SINGLE };
enum { UNIT_PER_VOXEL, UNIT_PER_MM, UNIT_PER_CM };

#define MAX_KERNEL_NAME 23

struct settings {
    double center;
    struct range center_rows;
    struct range rows, frames;
    int64_t size;
    int rotation;

    int values;
    double white;

    int filter, padding, mask, weighting;
    int interpolation, precision;
    char kernel[MAX_KERNEL_NAME + 1];

    double pixel_size; /* metres */
    int unit;
    int output_type; /* enum pixel_type */
    struct interval output_range;
};

extern const struct field settings_table[];

#endif
