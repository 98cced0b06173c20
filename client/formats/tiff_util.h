/* What the TIFF readers and writers share. */
#pragma once

#include <tiffio.h>

#include "proto/error.h"

/* libtiff prints nothing from then on. */
void tiff_be_quiet(void);
/* For reading. NULL on failure. */
TIFF *tiff_open(const char *path, struct error *error);
/* Sets the error to the path, with libtiff's reason. Returns false. */
bool tiff_fail(struct error *error, const char *path);
/* Like tiff_open, but at the directory with this offset, without walking through those before it. */
TIFF *tiff_open_at(const char *path, uint64_t directory, struct error *error);
