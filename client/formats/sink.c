#include "client/formats/sink.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "proto/message.h"
#include "proto/pixels.h"
#include "proto/warnings.h"

static const struct {
    const char *suffix;
    const struct sink_format *format;
} formats[] = {
    {".h5", &hdf5_format},    {".hdf5", &hdf5_format},    {".hdf", &hdf5_format}, {".nxs", &hdf5_format},
    {".tif", &tiff_format},   {".tiff", &tiff_format},    {".png", &png_format},  {".zarr", &zarr_format},
    {".zarr/", &zarr_format}, {"/", &tiff_folder_format},
};

static const struct sink_format *format_for(const char *path) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (has_suffix(path, formats[i].suffix))
            return formats[i].format;
    return !strchr(last_name(path), '.') || is_folder(path) ? &tiff_folder_format : NULL;
}

bool sink_open(struct sink *sink, const char *path, bool force, struct error *error) {
    *sink = (struct sink){.format = format_for(path), .fd = -1};
    if (!sink->format)
        return fail(error, STATUS_INVALID,
                    "the output must end in .h5, .tif, .zarr or .png, or in / for a folder, not '%s'", path);
    return draft_begin(&sink->draft, path, sink->format->owns, force, error);
}

static bool take_report(struct sink *sink, const char *report, struct error *error) {
    json_decref(sink->report);
    sink->report = json_loads(report, 0, NULL);
    if (!sink->report)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    json_t *additions = json_deep_copy(sink->additions);
    warnings_copy(sink->report, additions, NULL);
    json_object_del(additions, "warnings");
    json_object_del(additions, "warning_codes");
    json_object_update_recursive(sink->report, additions);
    json_decref(additions);
    record_stamp(sink->report);
    return true;
}

static bool name_the_output(const struct sink *sink, struct error *error) {
    return fail(error, error->status, "cannot write %s: %s", sink->draft.final_path, error->text);
}

bool sink_begin(struct sink *sink, const char *report, struct error *error) {
    if (!take_report(sink, report, error))
        return false;
    sink->volume =
        (struct volume){message_integer(sink->report, "first_slice"), message_integer(sink->report, "slices"),
                        message_integer(sink->report, "width"), message_integer(sink->report, "height"),
                        pixel_type_from_name(message_text(sink->report, "pixel_type"))};
    if (!sink->format->lay_out)
        return true;
    sink->offsets = calloc((size_t)sink->volume.slices, sizeof *sink->offsets);
    sink->fd = open(sink->draft.path, O_RDWR | O_CLOEXEC);
    if (!sink->offsets || sink->fd < 0)
        return fail(error, STATUS_SYSTEM, "cannot write %s: %m", sink->draft.final_path);
    return sink->format->lay_out(sink, error) || name_the_output(sink, error);
}

double sink_voxel_um(const struct sink *sink) {
    return 1e6 * json_number_value(json_object_get(sink->report, "voxel_size_m"));
}

double sink_center_of(const struct sink *sink, int64_t slice) {
    const json_t *center = json_array_get(json_object_get(sink->report, "sweep_centers"), (size_t)slice);
    return center ? json_number_value(center) : NAN;
}

int64_t sink_slice_bytes(const struct sink *sink) {
    return sink->volume.width * sink->volume.height * pixel_bytes(sink->volume.pixel_type);
}

bool sink_write_at_offset(struct sink *sink, int64_t slice, const void *pixels, struct error *error) {
    return write_at(sink->fd, pixels, sink_slice_bytes(sink),
                    sink->offsets[slice - sink->volume.first_slice]) ||
           fail(error, STATUS_SYSTEM, "%m");
}

bool sink_write(struct sink *sink, int64_t slice, const void *pixels, struct error *error) {
    return sink->format->write(sink, slice, pixels, error) || name_the_output(sink, error);
}

bool sink_finish(struct sink *sink, const char *report, struct error *error) {
    const int fd = sink->fd;
    sink->fd = -1;
    /* A network file system may report a full disk only now. */
    if (fd >= 0 && close(fd) != 0)
        return fail(error, STATUS_SYSTEM, "cannot write %s: %m", sink->draft.final_path);
    return take_report(sink, report, error) &&
           (!sink->format->finish || sink->format->finish(sink, error) || name_the_output(sink, error)) &&
           draft_publish(&sink->draft, error);
}

void sink_close(struct sink *sink) {
    if (sink->fd >= 0)
        close(sink->fd);
    draft_discard(&sink->draft);
    free(sink->offsets);
    json_decref(sink->report);
}
