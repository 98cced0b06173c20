/* Carries the daemon's status and pictures to the board, and the board's controls to the views.
 * Views are open only while a browser watches, so a server that is merely scraped costs the devices nothing.
 */
#pragma once

#include "client/web/board.h"

struct picture_limits {
    int64_t max_size;
    double max_rate_hz;
};

/* Returns, with the reason, once the daemon is lost or `goes_on` fails. */
void relay_run(struct board *board, tomod_client *client, const struct picture_limits *limits,
               bool (*goes_on)(struct error *), struct error *error);
