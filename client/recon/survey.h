/* Looks at a scan in files, once for all its rows, and mends what is certain. */
#pragma once

#include "client/recon/input.h"

/* Bad flats and darks leave the source, and changes of the beam leave its projections. The other decisions
 * become settings, and the findings go into the input's additions. With `for_center`, settings that only
 * shape slices are not checked. */
bool survey_input(struct input *input, bool for_center, struct error *error);
/* Its last step: calibrates what is on auto and no daemon could find from a few rows. */
bool survey_geometry(struct input *input, bool for_center, struct error *error);

/* What the scan is, with its files' warnings, as a new object. */
json_t *survey_describe(const struct input *input);
