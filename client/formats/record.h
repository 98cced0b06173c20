/* The record is the job's report as it is stored with a volume. docs/volumes.md describes it.
 * Later releases must go on reading every version of it. */
#pragma once

#include "proto/fields.h"

/* Of the record, and of the layout of the files that hold it. Additions do not raise it. */
#define RECORD_VERSION 1
#define RECORD_SOFTWARE "tomod " TOMOD_VERSION

/* Where it is in HDF5, in a TIFF's description, in NRRD's header, and among Zarr's attributes or a PNG's
 * texts. */
#define RECORD_DATASET "/process/tomod/report"
#define RECORD_LINE "\ntomod="
#define RECORD_COMMENT "\n#tomod="
#define RECORD_ATTRIBUTE "tomod"
/* A scan that tomoctl wrote may have one too, with the settings of its geometry, and then these tables. */
#define RECORD_OF_SCAN "/process/tomod/scan"
#define RECORD_POSES "/process/tomod/poses"
#define RECORD_SHIFTS "/process/tomod/shifts"

/* The members by which `save` and `batch` know their own outputs. */
#define RECORD_TOKEN "scan_token"
#define RECORD_BATCH "batch"
/* The member that says by how much a volume was binned since its values were made per voxel. */
#define RECORD_BINNED "binned_since"

/* Merges in what a job's report cannot say, and appends its warnings. `additions` may be NULL. */
void record_add(json_t *report, const json_t *additions);
/* A setting's value, a number or a text, as one would type it. */
struct typed_value {
    char text[256];
};
struct typed_value record_value_text(const json_t *value);
/* Adds the version, the software's, and the date. */
void record_stamp(json_t *report);
/* In ASCII, with none of the `awkward` characters, which JSON must have no use for. A new text, or NULL. */
char *record_as_line(const json_t *record, const char *awkward);
/* The values that its integers stand for, or NaN. */
struct interval record_range(const json_t *record);

/* From any output, or from a JSON file. These return a new object, or NULL. */
json_t *record_read(const char *path, struct error *error);
json_t *record_parse(const char *text, struct error *error);
bool record_exists(const char *path);
