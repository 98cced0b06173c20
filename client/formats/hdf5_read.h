/* Finding and reading small things in HDF5 files, whose links may dangle or go round in circles. */
#pragma once

#include "client/formats/hdf5_util.h"
#include "client/formats/numbers.h"
#include "client/formats/place.h"

bool hdf5_is_file(const char *path);
/* These return a negative id on failure. The error names the linked file, if that is what is missing. */
hid_t hdf5_open_file(const char *path, struct error *error);
hid_t hdf5_open_object(hid_t file, const char *path, struct error *error);
hid_t hdf5_open_dataset(const struct place *place, struct error *error);

/* Whether there is a link of that name, even one that leads nowhere. */
bool hdf5_has_link(hid_t file, const char *path);
/* The number of dimensions, or -1 if there is no such dataset. Fills `shape` if there are at most three. */
int hdf5_shape(hid_t file, const char *path, int64_t shape[3]);
/* A stack is [frame, row, column]. A dataset of rank 2 has no frames, and one of rank 4 has a single channel
 * after them, which hdf5_shape does not count. These convert sizes and places. */
void hdf5_to_stack(int rank, hsize_t sizes[4]);
void hdf5_from_stack(int rank, const hsize_t stack[3], hsize_t channel, hsize_t out[4]);

/* A new copy of a dataset's single text, or NULL. */
char *hdf5_read_text(hid_t file, const char *path);
/* A dataset's numbers, with their units. */
bool hdf5_read_numbers(hid_t dataset, struct numbers *numbers, const char *name, struct error *error);

/* A new array with the paths of the links below `group`, to a few levels. */
json_t *hdf5_list(hid_t file, const char *group);
