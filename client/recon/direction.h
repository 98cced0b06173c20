/* Asks the projections which way they follow a list of moves. */
#pragma once

#include "client/recon/profiles.h"

enum direction { DIRECTION_AGAINST = -1, DIRECTION_UNTOLD, DIRECTION_WITH, DIRECTION_STILL };

/* `moves` are in pixels, one for each projection. DIRECTION_WITH is towards higher columns or rows. If
 * `keeps_mass`, all frames show the same part of the sample. */
enum direction direction_find(struct profiles *profiles, int way, const double *moves, bool keeps_mass);
