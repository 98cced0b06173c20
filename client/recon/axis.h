/* Has the daemon find a scan's centre, by a tiny job on a few of its rows. */
#ifndef CLIENT_RECON_AXIS_H
#define CLIENT_RECON_AXIS_H

#include "client/recon/upload.h"

/* How many rows are sent, for the daemon to choose from, unless center_rows is stated. */
#define AXIS_ROWS 32

bool axis_rows_are_stated(const struct input *input);
/* Returns that job's report as a new object, or NULL. */
json_t *axis_find(struct upload *upload, struct error *error);

#endif
