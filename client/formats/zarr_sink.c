/* A volume as OME-Zarr 0.4: Zarr 2 with one level, and an uncompressed chunk for each slice. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/formats/sink.h"
#include "proto/pixels.h"

static bool make_folder(const char *path) {
    return mkdir(path, 0777) == 0 || errno == EEXIST;
}

static bool write_chunk(struct sink *sink, int64_t slice, const void *pixels, struct error *error) {
    char path[PATH_MAX + 48];
    int length = snprintf(path, sizeof path, "%s/0", sink->draft.path);
    bool ok = make_folder(path);
    length += snprintf(path + length, 24, "/%" PRId64, slice - sink->volume.first_slice);
    for (int level = 0; level < 2; level++) {
        ok = ok && make_folder(path);
        length += snprintf(path + length, 3, "/0");
    }
    return (ok && write_new_file(path, pixels, sink_slice_bytes(sink))) || fail(error, STATUS_SYSTEM, "%m");
}

/* Takes over the value. */
static bool write_json(const struct sink *sink, const char *name, json_t *value, struct error *error) {
    char path[PATH_MAX + 16],
        *text = json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    snprintf(path, sizeof path, "%s/%s", sink->draft.path, name);
    const bool ok =
        (text && write_new_file(path, text, (int64_t)strlen(text))) || fail(error, STATUS_SYSTEM, "%m");
    free(text);
    json_decref(value);
    return ok;
}

static json_t *describe_array(const struct volume *volume) {
    static const char *const types[PIXEL_TYPE_COUNT] = {[PIXEL_FLOAT32] = "<f4",
                                                        [PIXEL_FLOAT16] = "<f2",
                                                        [PIXEL_UINT16] = "<u2",
                                                        [PIXEL_UINT8] = "|u1",
                                                        [PIXEL_UINT32] = "<u4"};
    const json_int_t height = volume->height, width = volume->width;
    return json_pack("{si s[III] s[iII] ss sn sn si ss ss}", "zarr_format", 2, "shape",
                     (json_int_t)volume->slices, height, width, "chunks", 1, height, width, "dtype",
                     types[volume->pixel_type], "compressor", "filters", "fill_value", 0, "order", "C",
                     "dimension_separator", "/");
}

static json_t *describe_image(const struct sink *sink) {
    const double voxel_um = sink_voxel_um(sink), step = voxel_um > 0 ? voxel_um : 1;
    json_t *axes = json_array();
    for (const char *name = "zyx"; *name; name++)
        json_array_append_new(axes, json_pack("{ss# ss ss*}", "name", name, 1, "type", "space", "unit",
                                              voxel_um > 0 ? "micrometer" : NULL));
    json_t *placing =
        json_pack("[{ss s[fff]} {ss s[fff]}]", "type", "scale", "scale", step, step, step, "type",
                  "translation", "translation", step * (double)sink->volume.first_slice, 0.0, 0.0);
    return json_pack("{s[{ss sO* so s[{ss so}]}] sO}", "multiscales", "version", "0.4", "name",
                     json_object_get(sink->report, "name"), "axes", axes, "datasets", "path", "0",
                     "coordinateTransformations", placing, RECORD_ATTRIBUTE, sink->report);
}

static bool finish(struct sink *sink, struct error *error) {
    return write_json(sink, "0/.zarray", describe_array(&sink->volume), error) &&
           write_json(sink, ".zgroup", json_pack("{si}", "zarr_format", 2), error) &&
           write_json(sink, ".zattrs", describe_image(sink), error);
}

static bool has_our_attribute(const char *folder) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/.zattrs", folder);
    json_t *attributes = json_load_file(path, 0, NULL);
    const bool has = json_object_get(attributes, RECORD_ATTRIBUTE);
    json_decref(attributes);
    return has;
}

/* What a viewer has added since, such as labels, is not ours. */
static bool owns(const char *folder, const char *name) {
    if (strcmp(name, ".zattrs") == 0 || strcmp(name, ".zgroup") == 0 || strcmp(name, "0/") == 0)
        return has_our_attribute(folder);
    if (strncmp(name, "0/", 2) != 0)
        return false;
    const char *rest = name + 2 + strspn(name + 2, "0123456789");
    return strcmp(name, "0/.zarray") == 0 || strcmp(rest, "/") == 0 || strcmp(rest, "/0/") == 0 ||
           strcmp(rest, "/0/0") == 0;
}

const struct sink_format zarr_format = {owns, NULL, write_chunk, finish};
