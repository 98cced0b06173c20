/* The look at a scan that no client has looked at. A job gets one. */
#pragma once

#include "gpu/slab.h"
#include "proto/look/look.h"

/* At all the rows of a slab's scan. The slab need not be prepared. */
bool scan_look(const struct slab *slab, struct look *look, struct error *error);

/* Where that was not possible, one prepared slab looks at its own rows. */
bool slab_wants_look(const struct slab *slab);
bool slab_look(const struct slab *slab, struct look *look, struct error *error);
