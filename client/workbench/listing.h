/* What a folder has that the workbench can open. */
#pragma once

#include <jansson.h>

#include "proto/error.h"

/* A new object with `entries`, or NULL. Each has a name, a path and a kind: folder, scan, volume or settings.
 * For "" they are the fence's own folders. */
json_t *listing_of(const char *folder, struct error *error);
