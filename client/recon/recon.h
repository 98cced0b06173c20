/* From a scan to a volume in files. Sinks are the caller's to open and close. */
#pragma once

#include "client/recon/download.h"
#include "client/recon/upload.h"

/* Reconstructs the upload's input, with its mask. */
bool recon_input(struct upload *upload, struct sink *sink, struct error *error);
/* Likewise for an input that has been looked at already, as when the first try lost its daemon. */
bool recon_surveyed(struct upload *upload, struct sink *sink, struct error *error);
/* Reconstructs a scan that a daemon has. */
bool recon_scan(tomod_scan *scan, const tomod_options *settings, struct sink *sink,
                const struct listener *listener, struct error *error);
/* Has the daemon find the centre, by a tiny job on a few rows, unless a calibration must. Returns that job's
 * report as a new object, or NULL. */
json_t *recon_find_center(struct upload *upload, struct error *error);
