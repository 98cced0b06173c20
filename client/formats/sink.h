/* A volume on its way into files. The output's name chooses the format. Slices may come in any order. */
#pragma once

#include "client/formats/draft.h"
#include "proto/fields.h"

struct volume {
    int64_t first_slice, slices, width, height;
    int pixel_type;
};

struct sink {
    const struct sink_format *format;
    struct draft draft;
    struct volume volume;
    json_t *report; /* the job's: at first as it started, in the end with its totals */
    /* The caller may set it after sink_open, and keeps it alive. It is merged into each report, and its
     * warnings are added to the job's. */
    json_t *additions;

    /* For formats that lay the file out first, and then have each slice written at its offset. */
    int fd;
    int64_t *offsets;
    bool is_mapped;

    struct parts *parts;      /* NULL unless it is HDF5 in parts */
    char old_parts[PATH_MAX]; /* the folder that goes when the output is replaced, or "" */
};

/* A format writes under sink->draft.path. lay_out and finish may be NULL. */
struct sink_format {
    draft_owns *owns; /* NULL unless it is a folder */
    bool (*lay_out)(struct sink *sink, struct error *error);
    bool (*write)(struct sink *sink, int64_t slice, const void *pixels, struct error *error);
    bool (*finish)(struct sink *sink, struct error *error);
};
extern const struct sink_format hdf5_format, hdf5_parts_format, tiff_format, tiff_folder_format, zarr_format,
    png_format;

struct sink_options {
    bool force, parts;
};

/* Fails early if the output cannot be written. Call sink_close even after a failure. */
bool sink_open(struct sink *sink, const char *path, struct sink_options options, struct error *error);
/* The reports are JSON, from tomod_job_get_report. */
bool sink_begin(struct sink *sink, const char *report, struct error *error);
/* Several threads may call it at once. */
bool sink_write(struct sink *sink, int64_t slice, const void *pixels, struct error *error);
bool sink_finish(struct sink *sink, const char *report, struct error *error);
/* Removes an unfinished output. */
void sink_close(struct sink *sink);

/* For the formats. */
double sink_voxel_um(const struct sink *sink); /* 0 if it is not known */
/* For a sweep, the centre that a slice was made with. Otherwise NaN. */
double sink_center_of(const struct sink *sink, int64_t slice);
int64_t sink_slice_bytes(const struct sink *sink);
bool sink_write_at_offset(struct sink *sink, int64_t slice, const void *pixels, struct error *error);
