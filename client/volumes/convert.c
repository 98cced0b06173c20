#include "client/volumes/convert.h"

#include <math.h>
#include <string.h>

#include "client/formats/record.h"
#include "proto/warnings.h"

struct converting {
    struct volume_file *file;
    struct conversion conversion;
    struct volume volume;
};

struct conversion conversion_plain(const struct listener *listener) {
    const struct range all = {0, -1};
    return (struct conversion){all, all, all, 1, {-1, {NAN, NAN}}, NAN, listener};
}

/* A side that is shorter than the bin becomes one voxel. */
static int64_t bin_along(const struct conversion *conversion, struct range range) {
    return min64(conversion->bin, range_count(range));
}

static void add_binned(const struct converting *converting, const float *lines, float weight, float *out) {
    const struct conversion *conversion = &converting->conversion;
    const int64_t down = bin_along(conversion, conversion->lines),
                  across = bin_along(conversion, conversion->columns);
    const int64_t width = converting->volume.width;
    for (int64_t y = 0; y < down * converting->volume.height; y++) {
        const float *line = lines + y * converting->file->volume.width + conversion->columns.first;
        for (int64_t k = 0; k < across; k++)
            for (int64_t x = 0; x < width; x++)
                out[y / down * width + x] += weight / (float)(down * across) * line[x * across + k];
    }
}

static bool make_plane(void *context, void *scratch, int64_t plane, float *out, struct error *error) {
    const struct converting *converting = context;
    const struct conversion *conversion = &converting->conversion;
    const struct volume *volume = &converting->volume, *from = &converting->file->volume;
    const int64_t deep = bin_along(conversion, conversion->slices);
    const int64_t first =
        plane / volume->slices * from->slices + conversion->slices.first + plane % volume->slices * deep;
    if (conversion->bin == 1 && volume->width == from->width)
        return volume_file_read(converting->file, first, conversion->lines, out, error);
    memset(out, 0, (size_t)(volume->width * volume->height) * sizeof *out);
    for (int64_t i = 0; i < deep; i++) {
        if (!volume_file_read(converting->file, first + i, conversion->lines, scratch, error))
            return false;
        add_binned(converting, scratch, 1 / (float)deep, out);
    }
    return true;
}

static bool close_range(struct range *range, int64_t count, const char *name, const char *things,
                        struct error *error) {
    range->end = range->end < 0 ? count : range->end;
    return (range->first < count && range->end <= count) ||
           fail(error, STATUS_INVALID, "%s reaches beyond the volume's %" PRId64 " %s", name, count, things);
}

static json_t *describe(const struct converting *converting) {
    const struct conversion *conversion = &converting->conversion;
    const struct volume_file *file = converting->file;
    json_t *record = remake_record(file, conversion->voxel_size_m),
           *size = json_object_get(record, "voxel_size_m");
    json_object_set_new(
        record, "converted",
        json_pack("{so* so so sI}", "path", json_string(file->path), "slice_range",
                  json_sprintf("%" PRId64 ":%" PRId64, conversion->slices.first, conversion->slices.end),
                  "roi",
                  json_sprintf("%" PRId64 ":%" PRId64 ",%" PRId64 ":%" PRId64, conversion->lines.first,
                               conversion->lines.end, conversion->columns.first, conversion->columns.end),
                  "bin", (json_int_t)conversion->bin));
    if (size)
        json_object_set_new(record, "voxel_size_m",
                            json_real(json_number_value(size) * (double)conversion->bin));
    if (converting->volume.slices != file->volume.slices) {
        json_object_del(record, "sweep");
        json_object_del(record, "sweep_centers");
    }
    if (conversion->bin > 1 &&
        strcmp(message_text(json_object_get(record, "settings"), "unit"), "1/voxel") == 0) {
        const int64_t binned =
            clamp64(message_integer(record, RECORD_BINNED), 1, MAX_COLUMNS) * conversion->bin;
        json_object_set_new(record, RECORD_BINNED, json_integer(binned));
        warnings_add(record, WARNING_BINNED_VALUES, binned);
    }
    return record;
}

bool convert_run(struct volume_file *file, struct conversion conversion, struct sink *sink,
                 struct error *error) {
    const struct volume *from = &file->volume;
    const int64_t bin = conversion.bin;
    if (!close_range(&conversion.slices, from->slices, "slice_range", "slices", error) ||
        !close_range(&conversion.lines, from->height, "roi", "rows", error) ||
        !close_range(&conversion.columns, from->width, "roi", "columns", error) ||
        !remake_choose_form(&conversion.form, file, error))
        return false;
    const struct volume volume = {(from->first_slice + conversion.slices.first) / bin,
                                  max64(1, range_count(conversion.slices) / bin),
                                  max64(1, range_count(conversion.columns) / bin),
                                  max64(1, range_count(conversion.lines) / bin),
                                  from->times,
                                  conversion.form.type};
    struct converting converting = {file, conversion, volume};
    const struct remake remake = {describe(&converting),
                                  volume,
                                  make_plane,
                                  &converting,
                                  4 * range_count(conversion.lines) * from->width,
                                  conversion.listener};
    const bool ok = remake_run(&remake, conversion.form, sink, error);
    json_decref(remake.record);
    return ok;
}
