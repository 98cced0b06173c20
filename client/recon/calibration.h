/* Finds what the settings leave on auto of a scan in files: see proto/calibrate. */
#pragma once

#include "client/recon/input.h"
#include "proto/calibrate/calibrate.h"

/* Only estimates. The recipe has the settings, such as a detector_roll of NaN. */
bool calibration_estimate(struct input *input, const struct recipe *recipe, struct calibration *calibration,
                          struct error *error);
/* If a calibration is due, its values become settings, its shifts the source's, and the rest goes into the
 * input's additions. */
bool calibration_settle(struct input *input, const struct recipe *recipe, struct error *error);
