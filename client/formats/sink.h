/* A volume on its way into files. The output's name chooses the format. Slices may come in any order. */
#pragma once

#include "client/formats/digest.h"
#include "client/formats/draft.h"

#define SINK_OUTPUTS                                                                                         \
    "NAME.h5, .tif, .ome.tif, .zarr, .nrrd or .vgi, a folder for a TIFF per slice, or NAME.png for the "     \
    "middle one"

struct sink_options {
    bool force, parts, compress, pyramid;
};
/* The flags for all but `force`, as rows of a table whose struct has them at this offset. */
#define SINK_FIELDS(at)                                                                                      \
    {"parts", FIELD_BOOL, (at) + offsetof(struct sink_options, parts), "false",                              \
     .help = "Keep NAME.h5's slices in a folder of files beside it, which is faster to write"},              \
        {"compress", FIELD_BOOL, (at) + offsetof(struct sink_options, compress), "false",                    \
         .help = "Compress without loss: HDF5 by gzip, and Zarr by Blosc"},                                  \
    {                                                                                                        \
        "pyramid", FIELD_BOOL, (at) + offsetof(struct sink_options, pyramid), "false",                       \
            .help = "Give Zarr smaller levels too, for napari and Neuroglancer"                              \
    }

struct sink {
    const struct sink_format *format;
    struct sink_options options;
    struct draft draft;
    struct draft companions[2]; /* small files beside it, if the format has any */
    struct volume volume;
    struct digest digest;
    json_t *report; /* the job's: at first as it started, in the end with its totals */
    /* The caller may set it after sink_open, and keeps it alive. It is merged into each report, and its
     * warnings are added to the job's. */
    json_t *additions;
    void *own; /* the format's, in one allocation */

    /* For formats that lay the file out first, and then have each plane written at its offset. */
    int fd;
    int64_t first_offset;
    bool is_mapped;

    struct parts *parts;      /* NULL unless it is HDF5 in parts */
    char old_parts[PATH_MAX]; /* the folder that goes when the output is replaced, or "" */
};

enum { TAKES_SERIES = 1, TAKES_FLOAT16 = 2, TAKES_PARTS = 4, TAKES_COMPRESS = 8, TAKES_PYRAMID = 16 };

/* A format writes under sink->draft.path. Any step may be NULL. */
struct sink_format {
    const char *name;
    unsigned takes;
    draft_owns *owns; /* NULL unless it is a folder */
    bool (*begin)(struct sink *sink, struct error *error);
    bool (*lay_out)(struct sink *sink, struct error *error); /* in place of that, with sink->fd open */
    bool (*write)(struct sink *sink, int64_t plane, const void *pixels, struct error *error);
    bool (*finish)(struct sink *sink, struct error *error);
    void (*release)(struct sink *sink); /* what sink->own holds */
};
extern const struct sink_format hdf5_format, hdf5_parts_format, hdf5_packed_format, tiff_format,
    ome_tiff_format, tiff_folder_format, zarr_format, nrrd_format, raw_format, png_format;

/* Fails unless the name has a format, and that takes the options. */
bool sink_check_name(const char *path, struct sink_options options, struct error *error);
/* Whether any of the files of that output is there, and whether all are. */
bool sink_exists(const char *path);
bool sink_is_whole(const char *path);

/* Fails early if the output cannot be written. Call sink_close even after a failure. */
bool sink_open(struct sink *sink, const char *path, struct sink_options options, struct error *error);
/* A probe writes nothing, and is only after the digest. */
void sink_open_probe(struct sink *sink);
bool sink_is_probe(const struct sink *sink);
/* The reports are JSON, from tomod_job_get_report. */
bool sink_begin(struct sink *sink, const char *report, struct error *error);
/* In a series, the numbers of the slices go on from one time to the next. Several threads may call it at
 * once. */
bool sink_write(struct sink *sink, int64_t slice, const void *pixels, struct error *error);
bool sink_finish(struct sink *sink, const char *report, struct error *error);
/* Removes an unfinished output. */
void sink_close(struct sink *sink);

/* For the formats. */
double sink_voxel_um(const struct sink *sink); /* 0 if it is not known */
/* For a sweep, the setting that it varies, and a plane's value: a number or a text. Otherwise NULL. */
const char *sink_swept(const struct sink *sink);
const json_t *sink_swept_value(const struct sink *sink, int64_t plane);
/* For a series, the first frame of a time's window. */
double sink_frame_of(const struct sink *sink, int64_t time);
bool sink_write_at_offset(struct sink *sink, int64_t plane, const void *pixels, struct error *error);
