/* Reads a chunked dataset on many threads at once. The library is only asked for the chunks as they are
 * stored, or just for where they are. */
#pragma once

#include "client/formats/hdf5_util.h"

/* Whether it can read this dataset, if all its chunks are stored. It needs no plugin for that. */
bool chunks_can_read(hid_t dataset);

/* For such a dataset, which must outlive the result. NULL on failure. */
struct chunks *chunks_open(hid_t dataset, int pixel_type, struct error *error);
/* As a reel's `read`. */
bool chunks_read(struct chunks *chunks, struct range outer, struct range inner, void *out,
                 struct error *error);
void chunks_close(struct chunks *chunks); /* accepts NULL */
