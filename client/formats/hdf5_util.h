/* What the HDF5 readers and writers share. */
#pragma once

#include <hdf5.h>

#include "proto/basics.h"
#include "proto/error.h"

/* Call on each thread before it uses HDF5: the library would otherwise print its errors. */
void hdf5_be_quiet(void);
/* Sets the error to `what`, with the library's reason for its latest failure. Returns false. */
bool hdf5_fail(struct error *error, const char *what);
/* Closes a file, whose id may be negative. Fails if that does, or if `written` is false. */
bool hdf5_close_written(hid_t file, bool written, struct error *error);

/* The little-endian type of an enum pixel_type. The caller closes it. */
hid_t hdf5_type_of(int pixel_type);

/* Reads a text attribute in any of its forms. Leaves "" if there is none. */
void hdf5_read_text_attribute(hid_t object, const char *name, char *out, size_t size);

bool hdf5_write_text_attribute(hid_t file, const char *object, const char *name, const char *text);
bool hdf5_write_doubles_attribute(hid_t file, const char *object, const char *name, const double *values,
                                  int count);
bool hdf5_write_texts_attribute(hid_t file, const char *object, const char *name, const char *const *texts,
                                int count);
/* These make the groups on the way to `path`. */
bool hdf5_write_text(hid_t file, const char *path, const char *text);
bool hdf5_write_doubles(hid_t file, const char *path, const double *values, int64_t count);
bool hdf5_write_table(hid_t file, const char *path, const double *values, int64_t lines, int64_t width);
/* Makes a contiguous dataset without writing it. Its pixels belong at *offset in the file. */
bool hdf5_lay_out(hid_t file, const char *path, int pixel_type, const int64_t shape[3], int64_t *offset);
/* Likewise for any shape. It closes the space. */
bool hdf5_lay_out_space(hid_t file, const char *path, int pixel_type, hid_t space, int64_t *offset);
