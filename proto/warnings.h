/* Every warning that a report can hold: a code for programs, which never changes, and a sentence for people,
 * which may. docs/warnings.md lists them. */
#pragma once

#include <inttypes.h>
#include <jansson.h>
#include <stdbool.h>

#define MAX_WARNING_BYTES 511
#define MAX_SCAN_WARNINGS 64

/* Of a job. */
#define WARNING_CENTER_DOUBTFUL                                                                              \
    "center_doubtful", "the automatic centre, %.2f, is doubtful: check it, and set center"
#define WARNING_ROLL_DOUBTFUL                                                                                \
    "roll_doubtful", "the automatic roll, %.3f degrees, is doubtful: check it, and set detector_roll"
#define WARNING_TILT_DOUBTFUL                                                                                \
    "tilt_doubtful", "the automatic tilt, %.2f degrees, is doubtful: check it, and set axis_tilt"
#define WARNING_ALIGN_DOUBTFUL                                                                               \
    "align_doubtful",                                                                                        \
        "the alignment, by %.2f pixels on average, is doubtful: compare the slices with those of align none"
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
#define WARNING_SHORT_ARC                                                                                    \
    "short_arc",                                                                                             \
        "the views cover %.2f degrees less than the fan needs, so the edge of the field may be streaked"

#define WARNING_UNSEEN_SLICES                                                                                \
    "unseen_slices", "%" PRId64 " slices are zero, since they lie beyond the ends of the helix"
#define WARNING_TILT_WITHOUT_TURN                                                                            \
    "tilt_without_turn",                                                                                     \
        "laminography needs a whole turn: with less, some edges are lost and grey levels are off"

#define WARNING_COARSE_VOXELS                                                                                \
    "coarse_voxels", "a voxel spans %.1f pixels, but takes only the nearest two: bin %d would use them "     \
                     "all, with less noise"

/* Of the look at a scan. */
#define WARNING_BAD_PROJECTIONS                                                                              \
    "bad_projections", "%" PRId64 " of the projections are blank, half lit or saturated (%s): %s"
#define WARNING_BAD_FLATS                                                                                    \
    "bad_flats", "%" PRId64 " of the flats are dark, too bright or hold the sample (%s): %s"
#define WARNING_BAD_DARKS "bad_darks", "%" PRId64 " of the darks are lit (%s): %s"
#define WARNING_FLATS_DARKS_SWAPPED "flats_darks_swapped", "the flats are dark and the darks are lit: %s"
#define WARNING_NO_SIGNAL                                                                                    \
    "no_signal",                                                                                             \
        "the rows that were looked at have no light, or no values: check the flats, the darks and values"
#define WARNING_IMPOSSIBLE_TRANSMISSION                                                                      \
    "impossible_transmission",                                                                               \
        "the transmission reaches %.4g, which cannot be: check the flats, or give the open "                 \
        "beam's counts as white, with values counts, or set normalize air"
#define WARNING_AIR_LEVEL                                                                                    \
    "air_level",                                                                                             \
        "the transmission at the detector's side is %.2f, not 1, so grey levels are off: if that is air, "   \
        "set normalize air"
#define WARNING_FLICKER                                                                                      \
    "flicker", "the beam varies by %.0f%% between frames: set normalize air, or monitor if the file has one"
#define WARNING_OVERHANG                                                                                     \
    "overhang", "the sample overhangs %s of the detector, so grey levels are not absolute"
#define WARNING_OFFSET_UNUSED                                                                                \
    "offset_unused", "the sample overhangs the detector's %s side, but a full turn has seen that part: set " \
                     "weighting offset"
#define WARNING_OFFSET_WITHOUT_TURN                                                                          \
    "offset_without_turn",                                                                                   \
        "the sample overhangs the detector's %s side, which is nearer the axis. An offset "                  \
        "detector needs a whole turn: without it data are lacking, and grey levels are off"
#define WARNING_AXIS_ALONG_ROWS                                                                              \
    "axis_along_rows", "the sample moves up and down, so the axis seems to lie along the rows: give "        \
                       "--transpose, or in Python transpose=True"
#define WARNING_TURNS_OTHER_WAY                                                                              \
    "turns_other_way", "opposed rays agree better if the sample turns the other way: try the other rotation"
#define WARNING_OPPOSED_VIEWS_DIFFER                                                                         \
    "opposed_views_differ",                                                                                  \
        "views half a turn apart do not match: check the angles, and whether the sample "                    \
        "moved or the scan is helical"
#define WARNING_SAMPLE_CHANGED                                                                               \
    "sample_changed", "views whole turns apart differ, and are averaged: the sample changed or moved, or "   \
                      "the scan is helical. Choose one turn with frames, or each with series"

/* Of a feed. */
#define WARNING_PROJECTIONS_LOST "projections_lost", "the scan lacks projections %s"
#define WARNING_SCAN_CUT                                                                                     \
    "scan_cut",                                                                                              \
        "the stream does not show whether a new scan began at projection %" PRId64 ", so it was cut there"
#define WARNING_SCAN_MAY_MIX                                                                                 \
    "scan_may_mix", "the stream does not show that projection %" PRId64                                      \
                    " is of the same scan as the others: if it is not, the volume mixes two"
#define WARNING_START_GUESSED                                                                                \
    "start_guessed", "the stream does not show where the scan began, so the volume may be turned, or hold "  \
                     "part of another scan"
#define WARNING_FEED_RESTARTED                                                                               \
    "feed_restarted", "the feed restarted %s this scan, and %s are known to be lost meanwhile"
#define WARNING_FLATS_RECOVERED                                                                              \
    "flats_recovered", "the feed has restarted, so the %s are those that it sent before"
#define WARNING_DARKS_FORGOTTEN                                                                              \
    "darks_forgotten", "the feed has restarted and the daemon no longer has its darks: take darks again"
#define WARNING_SHIFTS_REFUSED "shifts_refused", "the feed's shifts are not applied: %s"
#define WARNING_EARLIER_FLATS "earlier_flats", "the scan's own %s %s, so earlier ones are used"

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
#define WARNING_DIRECTION_FOUND                                                                              \
    "direction_found", "the file does not say which way %s goes, so the pictures have decided: as it "       \
                       "grows, they move towards %s %s"
#define WARNING_SHIFT_SIGN_ASSUMED                                                                           \
    "shift_sign_assumed", "the pictures do not tell which way %s goes, so a positive shift is assumed to "   \
                          "lie to the right: if edges smear, give --shifts"
#define WARNING_ROW_SHIFTS_IGNORED                                                                           \
    "row_shifts_ignored", "the pictures do not tell which way %s goes, so it is not applied: see --shifts"
#define WARNING_PITCH_ASSUMED                                                                                \
    "pitch_assumed", "the pictures do not bear out the helix in %s either way, so --helix-pitch %s is "      \
                     "assumed: check pixel_size, and try the other sign"
#define WARNING_ROLL_CHOSEN                                                                                  \
    "roll_chosen", "the file states a roll of %g degrees, but not its direction. The pictures show %.3g, "   \
                   "so --detector-roll %.4g is used"
#define WARNING_ROLL_IGNORED                                                                                 \
    "roll_ignored", "the file states a roll of %g degrees, but the pictures do not tell its direction, so "  \
                    "it is not applied: try --detector-roll %g and %g on the top and bottom slices"
#define WARNING_OFFSET_ALONG_BEAM                                                                            \
    "offset_along_beam", "ObjectOffsetY is %g mm, and nothing tells its direction, so it is not applied: "   \
                         "lengths may be %.2g%% out, unless --source-axis is given"
#define WARNING_CONNECTED_SCAN                                                                               \
    "connected_scan", "this is only one of %g connected scans: their common log stands for them all"
#define WARNING_PIXELS_TAKEN_SQUARE                                                                          \
    "pixels_taken_square", "%s is %g, but pixels are taken as square, as in NRecon's cone angles, unless "   \
                           "--pixel-height is given"
#define WARNING_UNWRITTEN_PARTS                                                                              \
    "unwritten_parts", "parts of %s were never written, and read as its fill value"
#define WARNING_ABORTED_SCAN                                                                                 \
    "aborted_scan", "the scan seems to have stopped early: it has %" PRId64 " of the %" PRId64               \
                    " frames that its key lists"
#define WARNING_ANGLES_REVERSED                                                                              \
    "angles_reversed", "%s runs against AngularStep, so its steps are taken in AngularStep's direction"
#define WARNING_ANGLE_FILE_MISSING "angle_file_missing", "%s is missing, so the angles follow AngularStep"
#define WARNING_FLIP_ASSUMED                                                                                 \
    "flip_assumed",                                                                                          \
        "the detector's transformation ry is taken to mirror the columns, but older writers mean the "       \
        "rows: --flip settles it"

#define WARNING_ORIENTATION_IGNORED                                                                          \
    "orientation_ignored", "%s has Orientation %d, but is read as it is stored: see --flip and --transpose"
#define WARNING_PIXEL_MASK_IGNORED                                                                           \
    "pixel_mask_ignored", "the file's pixel_mask is not applied: that needs flats, and a mask of their "     \
                          "shape"
#define WARNING_TRANSLATION_IGNORED                                                                          \
    "translation_ignored", "%s moves by %g%s between projections, but the pictures do not bear that out, "   \
                           "so it is not applied: check pixel_size, or give --shifts or --helix-pitch"
#define WARNING_STORED_CROPS                                                                                 \
    "stored_crops",                                                                                          \
        "the stored %s crops this scan, and the record does not say whether it was chosen: type its flag"
#define WARNING_STORED_OVERRIDES                                                                             \
    "stored_overrides", "the stored %s overrides what this scan's file states: type its flag to settle it"
#define WARNING_PATH_NOT_STORED                                                                              \
    "path_not_stored", "the path of %s is not UTF-8, so it is not stored with the output"

/* Of an output. */
#define WARNING_CLIPPED                                                                                      \
    "clipped", "%.2g%% of the voxels are clipped at the %s end of output_range: widen it, or make it auto"
#define WARNING_BINNED_VALUES                                                                                \
    "binned_values", "the values are means, so they are still per voxel of the unbinned volume: one of "     \
                     "these attenuates %" PRId64 " times as much"
#define WARNING_MASK_LEFT_OUT "mask_left_out", "the stored settings have a mask, which is not applied here"
#define WARNING_STITCH_DOUBTFUL                                                                              \
    "stitch_doubtful", "the place of %s is doubtful, %s: look at its ends, slices %" PRId64 " and %" PRId64
#define WARNING_STAGE_DIFFERS                                                                                \
    "stage_differs", "%s fits best %.1f slices from where it was expected, and is put there"
#define WARNING_CENTER_STRAYS                                                                                \
    "center_strays", "the centre, %.2f, strays from that of the neighbouring scans, %.2f"

/* A report, or any JSON object, keeps them in two arrays side by side: "warnings" and "warning_codes". */

/* An object with both arrays empty. */
json_t *warnings_new(void);
/* As in warnings_add(report, WARNING_MISSING_WEDGE, 12.5). The text is made printable. */
void warnings_add(json_t *report, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Appends another's: all, or unless `code` is NULL those that have it. */
void warnings_copy(json_t *report, const json_t *from, const char *code);
void warnings_drop(json_t *report, const char *code);
/* Appends those of another that it does not have yet. */
void warnings_merge(json_t *report, const json_t *from);
