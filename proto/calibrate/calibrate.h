/* Finds a scan's centre, roll, tilt and shifts, where its settings leave them on auto. It is pure arithmetic
 * on a miniature, which clients and workers share. docs/calibration.md describes it. */
#pragma once

#include "proto/calibrate/miniature.h"
#include "proto/calibrate/team.h"

/* Under this, an estimate gets a warning. */
#define DOUBTFUL_CONFIDENCE 0.5

/* Values are rounded to this. A tilt is never less, since with none a scan has other slices and settings. */
#define CALIBRATION_PRECISION 1e-4

enum { FOUND_CENTER, FOUND_ROLL, FOUND_TILT, FOUND_SHIFTS, FOUND_COUNT };

/* Plain data. All zero means that nothing was looked for. */
struct calibration {
    struct estimate {
        bool is_found;
        double value;      /* as the setting has it; of the shifts, the root of their mean square */
        double confidence; /* from 0 to 1 */
    } of[FOUND_COUNT];
};

/* The centre of an upright, level and steady circle is left to the quicker finder, which needs a few rows. */
static inline bool calibration_is_wanted(const struct settings *settings, bool has_row_shifts) {
    return isnan(settings->detector_roll) || isnan(settings->axis_tilt) || settings->align == ALIGN_AUTO ||
           (isnan(settings->center) && (settings->detector_roll != 0 || settings->axis_tilt != 0 ||
                                        settings->helix_pitch != 0 || has_row_shifts));
}

static inline bool calibration_is_due(const struct recipe *recipe) {
    return calibration_is_wanted(&recipe->settings, recipe->corrections.turn.largest_shift > 0);
}

/* Uses up the miniature's pictures, and adds to its shifts. Fails only if the team does. */
bool calibrate(struct calibration *calibration, struct miniature *miniature, struct team *team,
               struct error *error);

/* findings.c. Leaves nothing on auto. */
void calibration_apply(const struct calibration *calibration, struct settings *settings);
/* For a client: the same as a new object. */
json_t *calibration_pass_on(const struct calibration *calibration);
/* Adds the confidences to a report, and has its settings say that the frames were aligned. */
void calibration_describe(const struct calibration *calibration, json_t *report);
/* `shifts` are as a miniature's. */
void calibration_describe_shifts(const struct calibration *calibration, const double *shifts, int64_t frames,
                                 json_t *report);
/* The reverse. False unless the report has them for that many frames. */
bool calibration_read_shifts(const json_t *report, int64_t frames, double *columns, double *rows);
void calibration_warn(const struct calibration *calibration, json_t *report);
