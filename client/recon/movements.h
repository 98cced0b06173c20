/* Turns the movements that a scan's files list into shifts and a helix. docs/files.md has the rules. */
#pragma once

#include "client/formats/source.h"
#include "proto/settings.h"

/* `settings` are those of `values`, which get a helix_pitch if they have none. Each movement that matters
 * leaves a warning in the source. */
bool movements_apply(struct source *source, const struct settings *settings, json_t *values,
                     struct error *error);
