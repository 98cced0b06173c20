/* The record is the job's report as it is stored with a volume. docs/files.md describes it.
 * Later releases must go on reading every version of it. */
#pragma once

#include "proto/fields.h"

/* Of the record, and of the layout of the files that hold it. Additions do not raise it. */
#define RECORD_VERSION 1
#define RECORD_SOFTWARE "tomod " TOMOD_VERSION

/* Where it is in HDF5, in a TIFF's description, and among Zarr's attributes. */
#define RECORD_DATASET "/process/tomod/report"
#define RECORD_LINE "\ntomod="
#define RECORD_ATTRIBUTE "tomod"
/* A scan that tomoctl wrote may have one too, with the settings of its geometry, and then these tables. */
#define RECORD_OF_SCAN "/process/tomod/scan"
#define RECORD_POSES "/process/tomod/poses"
#define RECORD_SHIFTS "/process/tomod/shifts"

/* Adds the version, and the software's. */
void record_stamp(json_t *report);

/* From any output but a picture, or from a JSON file. These return a new object, or NULL. */
json_t *record_read(const char *path, struct error *error);
json_t *record_parse(const char *text, struct error *error);
