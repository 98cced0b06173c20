/* From a calibration to settings, and to what a report says of it. */
#include "proto/calibrate/calibrate.h"
#include "proto/warnings.h"

static const struct {
    const char *setting, *confidence;
} names[] = {[FOUND_CENTER] = {"center", "center_confidence"},
             [FOUND_ROLL] = {"detector_roll", "detector_roll_confidence"},
             [FOUND_TILT] = {"axis_tilt", "axis_tilt_confidence"},
             [FOUND_SHIFTS] = {"align", "align_confidence"}};
static const char *const shift_names[] = {"shifts_columns", "shifts_rows"};

void calibration_apply(const struct calibration *calibration, struct settings *settings) {
    double *values[] = {&settings->center, &settings->detector_roll, &settings->axis_tilt};
    for (int i = 0; i < FOUND_SHIFTS; i++)
        if (calibration->of[i].is_found)
            *values[i] = calibration->of[i].value;
    settings->align = ALIGN_NONE;
}

json_t *calibration_pass_on(const struct calibration *calibration) {
    json_t *values = json_object();
    for (int i = 0; i < FOUND_COUNT; i++)
        if (calibration->of[i].is_found)
            json_object_set_new(values, names[i].setting,
                                i == FOUND_SHIFTS ? json_string("none")
                                                  : json_real(calibration->of[i].value));
    return values;
}

void calibration_describe(const struct calibration *calibration, json_t *report) {
    for (int i = 0; i < FOUND_COUNT; i++)
        if (calibration->of[i].is_found)
            json_object_set_new(report, names[i].confidence, json_real(calibration->of[i].confidence));
    if (calibration->of[FOUND_SHIFTS].is_found)
        json_object_set_new(json_object_get(report, "settings"), "align", json_string("auto"));
}

void calibration_describe_shifts(const struct calibration *calibration, const double *shifts, int64_t frames,
                                 json_t *report) {
    for (int axis = COLUMNS; axis <= ROWS && calibration->of[FOUND_SHIFTS].is_found; axis++) {
        json_t *numbers = json_array();
        for (int64_t frame = 0; frame < frames; frame++)
            json_array_append_new(numbers, json_real(shifts[axis * frames + frame]));
        json_object_set_new(report, shift_names[axis], numbers);
    }
}

bool calibration_read_shifts(const json_t *report, int64_t frames, double *columns, double *rows) {
    for (int axis = COLUMNS; axis <= ROWS; axis++) {
        const json_t *numbers = json_object_get(report, shift_names[axis]);
        if (json_array_size(numbers) != (size_t)frames)
            return false;
        for (int64_t frame = 0; frame < frames; frame++)
            (axis == COLUMNS ? columns : rows)[frame] =
                json_number_value(json_array_get(numbers, (size_t)frame));
    }
    return true;
}

static bool is_doubtful(const struct estimate *estimate) {
    return estimate->is_found && estimate->confidence < DOUBTFUL_CONFIDENCE;
}

void calibration_warn(const struct calibration *calibration, json_t *report) {
    const struct estimate *of = calibration->of;
    if (is_doubtful(&of[FOUND_CENTER]))
        warnings_add(report, WARNING_CENTER_DOUBTFUL, of[FOUND_CENTER].value);
    if (is_doubtful(&of[FOUND_ROLL]))
        warnings_add(report, WARNING_ROLL_DOUBTFUL, of[FOUND_ROLL].value);
    if (is_doubtful(&of[FOUND_TILT]))
        warnings_add(report, WARNING_TILT_DOUBTFUL, of[FOUND_TILT].value);
    if (is_doubtful(&of[FOUND_SHIFTS]))
        warnings_add(report, WARNING_ALIGN_DOUBTFUL, of[FOUND_SHIFTS].value);
}
