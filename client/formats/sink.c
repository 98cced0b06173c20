#include "client/formats/sink.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_parts.h"
#include "client/formats/mapped_write.h"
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

static bool find_old_parts(struct sink *sink, struct error *error) {
    return (sink->format != &hdf5_format && !sink->parts) || !sink->draft.force ||
           parts_find(sink->draft.final_path, sink->old_parts, error);
}

static bool begin_parts(struct sink *sink, struct error *error) {
    sink->format = &hdf5_parts_format;
    sink->parts = calloc(1, sizeof *sink->parts);
    return sink->parts ? parts_begin(sink->parts, &sink->draft, error)
                       : fail(error, STATUS_NO_MEMORY, "out of memory");
}

bool sink_open(struct sink *sink, const char *path, struct sink_options options, struct error *error) {
    *sink = (struct sink){.format = format_for(path), .fd = -1};
    if (!sink->format)
        return fail(error, STATUS_INVALID,
                    "the output must end in .h5, .tif, .zarr or .png, or in / for a folder, not '%s'", path);
    if (options.parts && sink->format != &hdf5_format)
        return fail(error, STATUS_INVALID, "--parts needs an output that ends in .h5, not '%s'", path);
    return draft_begin(&sink->draft, path, sink->format->owns, options.force, error) &&
           (!options.parts || begin_parts(sink, error)) && find_old_parts(sink, error);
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
    if (!sink->format->lay_out(sink, error))
        return name_the_output(sink, error);
    sink->is_mapped =
        mapping_suits(sink->fd, sink->offsets[sink->volume.slices - 1] + sink_slice_bytes(sink));
    return draft_veil(&sink->draft, sink->fd, error);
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
    return (sink->is_mapped ? write_mapped : write_at)(sink->fd, pixels, sink_slice_bytes(sink),
                                                       sink->offsets[slice - sink->volume.first_slice]) ||
           fail(error, STATUS_SYSTEM, "%m");
}

bool sink_write(struct sink *sink, int64_t slice, const void *pixels, struct error *error) {
    return sink->format->write(sink, slice, pixels, error) || name_the_output(sink, error);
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
    const int fd = sink->fd;
    if (fd >= 0 && !draft_unveil(&sink->draft, fd, error))
        return false;
    sink->fd = -1;
    /* A network file system may report a full disk only now. */
    if (fd >= 0 && close(fd) != 0)
        return fail(error, STATUS_SYSTEM, "cannot write %s: %m", sink->draft.final_path);
    return take_report(sink, report, error) &&
           (!sink->format->finish || sink->format->finish(sink, error) || name_the_output(sink, error)) &&
           publish(sink, error);
}

void sink_close(struct sink *sink) {
    if (sink->fd >= 0)
        close(sink->fd);
    parts_free(sink->parts);
    draft_discard(&sink->draft);
    free(sink->offsets);
    json_decref(sink->report);
}
