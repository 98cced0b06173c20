#include "client/formats/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_parts.h"
#include "client/formats/mapped_write.h"
#include "client/formats/raw_names.h"
#include "client/formats/record.h"
#include "proto/settings.h"

static const struct sink_format probe_format = {.takes = TAKES_SERIES | TAKES_FLOAT16};

static const struct {
    const char *suffix;
    const struct sink_format *format;
} formats[] = {
    {".h5", &hdf5_format},      {".hdf5", &hdf5_format},        {".hdf", &hdf5_format},
    {".nxs", &hdf5_format},     {".ome.tif", &ome_tiff_format}, {".ome.tiff", &ome_tiff_format},
    {".tif", &tiff_format},     {".tiff", &tiff_format},        {".zarr", &zarr_format},
    {".zarr/", &zarr_format},   {".nrrd", &nrrd_format},        {".vgi", &raw_format},
    {".raw", &raw_format},      {".vol", &raw_format},          {".png", &png_format},
    {"/", &tiff_folder_format},
};

static const struct sink_format *format_for(const char *path) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (has_suffix(path, formats[i].suffix))
            return formats[i].format;
    return !strchr(last_name(path), '.') || is_folder(path) ? &tiff_folder_format : NULL;
}

bool sink_check_name(const char *path, struct sink_options options, struct error *error) {
    const struct sink_format *format = format_for(path);
    if (!format)
        return fail(error, STATUS_INVALID,
                    "the output must end in .h5, .tif, .ome.tif, .zarr, .nrrd, .vgi or .png, or in / for a "
                    "folder, not '%s'",
                    path);
    const char *misuse =
        options.parts && !(format->takes & TAKES_PARTS) ? "--parts needs an output that ends in .h5"
        : options.compress && !(format->takes & TAKES_COMPRESS)
            ? "--compress needs an output that ends in .h5 or .zarr"
        : options.pyramid && !(format->takes & TAKES_PYRAMID) ? "--pyramid needs an output that ends in .zarr"
                                                              : NULL;
    return (!misuse || fail(error, STATUS_INVALID, "%s, not '%s'", misuse, path)) &&
           (!options.parts || !options.compress ||
            fail(error, STATUS_INVALID, "--parts does not go with --compress"));
}

static int count_files(const char *path, bool exist) {
    struct raw_names raw;
    if (!raw_names_for(&raw, path))
        return (access(path, F_OK) == 0) == exist;
    return ((access(raw.voxels, F_OK) == 0) == exist) + ((access(raw.header, F_OK) == 0) == exist) +
           ((access(raw.record, F_OK) == 0) == exist);
}

bool sink_exists(const char *path) {
    return count_files(path, true) > 0;
}

bool sink_is_whole(const char *path) {
    return count_files(path, false) == 0;
}

static bool is_hdf5(const struct sink_format *format) {
    return format == &hdf5_format || format == &hdf5_parts_format || format == &hdf5_packed_format;
}

static bool find_old_parts(struct sink *sink, struct error *error) {
    return !is_hdf5(sink->format) || !sink->draft.force ||
           parts_find(sink->draft.final_path, sink->old_parts, error);
}

static bool begin_parts(struct sink *sink, struct error *error) {
    sink->format = &hdf5_parts_format;
    sink->parts = calloc(1, sizeof *sink->parts);
    return sink->parts ? parts_begin(sink->parts, &sink->draft, error)
                       : fail(error, STATUS_NO_MEMORY, "out of memory");
}

bool sink_open(struct sink *sink, const char *path, struct sink_options options, struct error *error) {
    *sink = (struct sink){.format = format_for(path), .options = options, .fd = -1};
    if (!sink_check_name(path, options, error) || !sink->format)
        return false;
    if (sink->format == &hdf5_format && options.compress)
        sink->format = &hdf5_packed_format;
    struct raw_names raw;
    if (raw_names_for(&raw, path))
        return draft_begin(&sink->draft, raw.voxels, NULL, options.force, error) &&
               draft_begin(&sink->companions[0], raw.record, NULL, options.force, error) &&
               draft_begin(&sink->companions[1], raw.header, NULL, options.force, error);
    return draft_begin(&sink->draft, path, sink->format->owns, options.force, error) &&
           (!options.parts || begin_parts(sink, error)) && find_old_parts(sink, error);
}

void sink_open_probe(struct sink *sink) {
    *sink = (struct sink){.format = &probe_format, .fd = -1};
}

bool sink_is_probe(const struct sink *sink) {
    return sink->format == &probe_format;
}

static bool take_report(struct sink *sink, const char *report, struct error *error) {
    json_decref(sink->report);
    sink->report = json_loads(report, 0, NULL);
    if (!sink->report)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    record_add(sink->report, sink->additions);
    record_stamp(sink->report);
    return true;
}

static bool name_the_output(const struct sink *sink, struct error *error) {
    return fail(error, error->status, "cannot write %s: %s", sink->draft.final_path, error->text);
}

static bool check_volume(const struct sink *sink, struct error *error) {
    const struct sink_format *format = sink->format;
    if (sink->volume.times > 0 && !(format->takes & TAKES_SERIES))
        return fail(error, STATUS_INVALID,
                    "%s cannot hold a series: choose one HDF5 file, Zarr, TIFF or NRRD", format->name);
    return sink->volume.pixel_type != PIXEL_FLOAT16 || format->takes & TAKES_FLOAT16 ||
           fail(error, STATUS_INVALID, "%s has no float16: choose another output_type", format->name);
}

/* Raw voxels have no signature to hide. */
static bool is_veiled(const struct sink *sink) {
    return sink->fd >= 0 && sink->format != &raw_format;
}

static bool lay_out(struct sink *sink, struct error *error) {
    if ((sink->fd = open(sink->draft.path, O_RDWR | O_CLOEXEC)) < 0)
        return fail(error, STATUS_SYSTEM, "%m");
    if (!sink->format->lay_out(sink, error))
        return false;
    sink->is_mapped = mapping_suits(sink->fd, sink->first_offset + volume_planes(&sink->volume) *
                                                                       volume_plane_bytes(&sink->volume));
    return true;
}

bool sink_begin(struct sink *sink, const char *report, struct error *error) {
    if (!take_report(sink, report, error))
        return false;
    sink->volume = volume_in(sink->report);
    if (!check_volume(sink, error) || !digest_begin(&sink->digest, &sink->volume, error) ||
        (sink->format->begin && !sink->format->begin(sink, error)) ||
        (sink->format->lay_out && !lay_out(sink, error)))
        return name_the_output(sink, error);
    return !is_veiled(sink) || draft_veil(&sink->draft, sink->fd, error);
}

double sink_voxel_um(const struct sink *sink) {
    return 1e6 * json_number_value(json_object_get(sink->report, "voxel_size_m"));
}

/* Release 1.0 swept only the centre, and stored only sweep_centers. */
const char *sink_swept(const struct sink *sink) {
    const struct field *field =
        fields_find(settings_table, message_text(json_object_get(sink->report, "sweep"), "setting"));
    return field ? field->name : json_object_get(sink->report, "sweep_centers") ? "center" : NULL;
}

const json_t *sink_swept_value(const struct sink *sink, int64_t plane) {
    const json_t *values = json_object_get(json_object_get(sink->report, "sweep"), "values");
    return json_array_get(values ? values : json_object_get(sink->report, "sweep_centers"), (size_t)plane);
}

double sink_frame_of(const struct sink *sink, int64_t time) {
    const json_t *series = json_object_get(sink->report, "series");
    return (double)message_integer(series, "first_frame") +
           (double)time * (double)message_integer(series, "step");
}

bool sink_write_at_offset(struct sink *sink, int64_t plane, const void *pixels, struct error *error) {
    const int64_t bytes = volume_plane_bytes(&sink->volume);
    return (sink->is_mapped ? write_mapped : write_at)(sink->fd, pixels, bytes,
                                                       sink->first_offset + plane * bytes) ||
           fail(error, STATUS_SYSTEM, "%m");
}

bool sink_write(struct sink *sink, int64_t slice, const void *pixels, struct error *error) {
    const int64_t plane = slice - sink->volume.first_slice;
    if (sink->format->write && !sink->format->write(sink, plane, pixels, error))
        return name_the_output(sink, error);
    digest_add(&sink->digest, plane, pixels);
    return true;
}

/* Old voxels go first and new ones come last, so that none ever lie beside another volume's header. */
static bool publish_companions(struct sink *sink, struct error *error) {
    if (!sink->companions[0].exists)
        return true;
    if (!sync_tree(sink->draft.path, -1) ||
        (sink->draft.force && unlink(sink->draft.final_path) != 0 && errno != ENOENT))
        return fail(error, STATUS_SYSTEM, "cannot write %s: %m", sink->draft.final_path);
    return draft_publish(&sink->companions[0], error) && draft_publish(&sink->companions[1], error);
}

/* Nothing refers to the new parts until the file takes its name, and nothing to the old ones after that. */
static bool publish(struct sink *sink, struct error *error) {
    struct error ignored;
    if (!find_old_parts(sink, error) || (sink->parts && !draft_publish(&sink->parts->draft, error)))
        return false;
    if (draft_publish(&sink->draft, error))
        return !sink->old_parts[0] || draft_remove(sink->old_parts, error);
    if (sink->parts && sink->draft.exists)
        draft_remove(sink->parts->draft.final_path, &ignored);
    return false;
}

bool sink_finish(struct sink *sink, const char *report, struct error *error) {
    if (!take_report(sink, report, error) ||
        (is_veiled(sink) && !draft_unveil(&sink->draft, sink->fd, error)))
        return false;
    digest_describe(&sink->digest, sink->report);
    if (sink->format->finish && !sink->format->finish(sink, error))
        return name_the_output(sink, error);
    const int fd = sink->fd;
    sink->fd = -1;
    /* A network file system may report a full disk only now. */
    if (fd >= 0 && close(fd) != 0)
        return fail(error, STATUS_SYSTEM, "cannot write %s: %m", sink->draft.final_path);
    return sink_is_probe(sink) || (publish_companions(sink, error) && publish(sink, error));
}

void sink_close(struct sink *sink) {
    if (sink->own && sink->format->release)
        sink->format->release(sink);
    free(sink->own);
    if (sink->fd >= 0)
        close(sink->fd);
    parts_free(sink->parts);
    draft_discard(&sink->draft);
    for (size_t i = 0; i < COUNT_OF(sink->companions); i++)
        draft_discard(&sink->companions[i]);
    digest_free(&sink->digest);
    json_decref(sink->report);
}
