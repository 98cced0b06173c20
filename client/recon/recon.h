/* From a scan to a volume in files. Sinks are the caller's to open and close. */
#pragma once

#include "client/recon/download.h"
#include "client/recon/grey_range.h"
#include "client/recon/upload.h"

/* Reconstructs the upload's input, with its mask. */
bool recon_input(struct upload *upload, struct sink *sink, struct error *error);
/* Likewise for an input that has been looked at already, as when the first try lost its daemon. */
bool recon_surveyed(struct upload *upload, struct sink *sink, struct error *error);
/* Reconstructs a scan from tomod_scan_find. `values` override its settings. */
bool recon_scan(tomod_scan *scan, json_t *values, struct sink *sink, const struct listener *listener,
                struct error *error);
/* Fills in those of its settings that say which jobs it takes. */
bool recon_settings_of(const tomod_scan *scan, json_t *values, struct settings *settings,
                       struct error *error);
/* Has the daemon find the centre, by a tiny job on a few rows, unless a calibration must. Returns that job's
 * report as a new object, or NULL. */
json_t *recon_find_center(struct upload *upload, struct error *error);
