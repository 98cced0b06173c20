/* Finds the rotation axis. It runs on the host's cores, in whichever worker is asked. */
#pragma once

#include "gpu/channel.h"

/* Looks at all the rows of a prepared slab. Of its recipe, only what recipe_begin sets is known. */
bool center_find(const struct slab *slab, struct center *center, struct error *error);
