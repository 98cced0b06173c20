/* Scans in HDF5 files, laid out as Data Exchange. */
#ifndef CLIENT_FORMATS_HDF5_SOURCE_H
#define CLIENT_FORMATS_HDF5_SOURCE_H

#include "client/formats/source.h"

bool hdf5_source_open(struct source *source, const char *path, const struct source_options *options,
                      struct error *error);

#endif
