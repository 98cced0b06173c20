/* Projects a volume's files in a geometry whose rays cross slices. The volume and the scan are both held
 * whole. */
#pragma once

#include "client/formats/scan_file.h"
#include "client/recon/upload.h"

/* The upload's input is the volume. This makes a new object with the projector's settings, or NULL. */
json_t *whole_projection_settings(const struct upload *upload, struct error *error);
/* Fills the projections of a file that has been created. */
bool whole_projection_write(struct upload *upload, const struct stated_motion *motion, struct scan_file *file,
                            struct error *error);
