/* Every warning that a report can hold: a code for programs, which never changes, and a sentence for people,
 * which may. docs/warnings.md lists them. */
#pragma once

#include <inttypes.h>
#include <jansson.h>
#include <stdbool.h>

/* Of a job. */
#define WARNING_CENTER_DOUBTFUL                                                                              \
    "center_doubtful", "the automatic centre, %.2f, is doubtful: check it, and set center"
#define WARNING_EMPTY_SLICES "empty_slices", "%" PRId64 " slices are zero, since none of their frames arrived"
#define WARNING_MISSING_FRAMES "missing_frames", "%" PRId64 " of %" PRId64 " frames are missing"
#define WARNING_OUTSIDE_FIELD                                                                                \
    "outside_field", "the slices are zero, since they lie outside the cone's field: check center_row and "   \
                     "the volume's offsets, or set mask none"
#define WARNING_MISSING_FLATS "missing_flats", "%" PRId64 " of the flats and darks are missing"
#define WARNING_MISSING_WEDGE "missing_wedge", "the angles leave a missing wedge of %.1f degrees"
#define WARNING_REPAIRED_PIXELS                                                                              \
    "repaired_pixels", "%" PRId64 " pixels were repaired: zero, negative or without a value"
#define WARNING_FLAT_ZINGERS_KEPT                                                                            \
    "flat_zingers_kept",                                                                                     \
        "zingers cannot clean the scan's only flat: if that is a feed's mean, give --zingers to the feed"

/* Of a scan's files. */
#define WARNING_OFFSET_AS_SHIFT                                                                              \
    "offset_as_shift", "%s is applied as a shift of the detector, which is %.1f columns out at its edges"
#define WARNING_HARDENING_IGNORED                                                                            \
    "hardening_ignored", "the file's own beam hardening correction (CoefX1 to CoefX4, "                      \
                         "BeamHardeningLUTFile) is not applied: see --beam-hardening"
#define WARNING_UNEVEN_NUMBERING                                                                             \
    "uneven_numbering", "the files are not evenly numbered: %s and %s are followed by %s"
#define WARNING_ALL_ZERO "all_zero", "%s is all zero, and is passed over"
#define WARNING_CONSTANT_USED                                                                                \
    "constant_used", "the file has no %s, so the constant that it states is used: %g"
#define WARNING_ANGLES_NARROW                                                                                \
    "angles_narrow", "the angles span only %.2f degrees: are they radians? Then give --angles as "           \
                     "START:STOP in degrees, or as a text file whose first line is 'radians'"
#define WARNING_ANGLES_ASSUMED                                                                               \
    "angles_assumed", "the file has no theta, so this is assumed: --angles %s --angles-inclusive"
#define WARNING_ANGLES_GUESSED                                                                               \
    "angles_guessed", "the file does not say where its angles are, so this is assumed: --angles ::%s"
#define WARNING_SHIFT_SIGN_ASSUMED                                                                           \
    "shift_sign_assumed",                                                                                    \
        "a positive shift in %s is assumed to lie to the right: if edges smear, give --shifts"
#define WARNING_ROW_SHIFTS_IGNORED "row_shifts_ignored", "the vertical shifts in %s are not applied"
#define WARNING_CONNECTED_SCAN "connected_scan", "this is one of %g connected scans, which are not joined"
#define WARNING_PIXELS_TAKEN_SQUARE                                                                          \
    "pixels_taken_square", "%s is %g, but pixels are taken as square, as in NRecon's cone angles, unless "   \
                           "--pixel-height is given"
#define WARNING_UNWRITTEN_PARTS                                                                              \
    "unwritten_parts", "parts of %s were never written, and read as its fill value"
#define WARNING_PATH_NOT_STORED                                                                              \
    "path_not_stored", "the path of %s is not UTF-8, so it is not stored with the output"

/* A report, or any JSON object, keeps them in two arrays side by side: "warnings" and "warning_codes". */

/* An object with both arrays empty. */
json_t *warnings_new(void);
/* As in warnings_add(report, WARNING_MISSING_WEDGE, 12.5). The text is made printable. */
void warnings_add(json_t *report, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Appends another's: all, or unless `code` is NULL those that have it. */
void warnings_copy(json_t *report, const json_t *from, const char *code);
