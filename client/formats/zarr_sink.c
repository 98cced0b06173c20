/* A volume as OME-Zarr 0.4: Zarr 2, with a chunk for each slice. */
#include <blosc.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/formats/file_io.h"
#include "client/formats/levels.h"
#include "client/formats/record.h"
#include "client/formats/sink.h"
#include "client/formats/zarr.h"

#define CODEC "zstd"
#define CODEC_LEVEL 1

struct chunk_path zarr_chunk_path(const char *folder, int level, const struct volume *volume, int64_t plane) {
    struct chunk_path path;
    char time[24] = "";
    if (volume->times > 0)
        snprintf(time, sizeof time, "/%" PRId64, plane / volume->slices);
    snprintf(path.text, sizeof path.text, "%s/%d%s/%" PRId64 "/0/0", folder, level, time,
             plane % volume->slices);
    return path;
}

static bool store_chunk(char *path, size_t existing, const void *bytes, int64_t count) {
    for (char *slash = path + existing; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return false;
    }
    return write_new_file(path, bytes, count);
}

static bool write_chunk(void *context, int level, int64_t plane, const void *pixels, struct error *error) {
    const struct sink *sink = context;
    const struct volume *volume = &((const struct levels *)sink->own)->list[level].volume;
    struct chunk_path path = zarr_chunk_path(sink->draft.path, level, volume, plane);
    const size_t bytes = (size_t)volume_plane_bytes(volume), bound = bytes + BLOSC_MAX_OVERHEAD;
    char *packed = sink->options.compress ? malloc(bound) : NULL;
    const int64_t size =
        packed ? blosc_compress_ctx(CODEC_LEVEL, BLOSC_SHUFFLE, (size_t)pixel_bytes(volume->pixel_type),
                                    bytes, pixels, packed, bound, CODEC, 0, 1)
               : 0;
    const bool ok = (!sink->options.compress || size > 0 || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
                    (store_chunk(path.text, strlen(sink->draft.path), packed ? packed : pixels,
                                 packed ? size : (int64_t)bytes) ||
                     fail(error, STATUS_SYSTEM, "%m"));
    free(packed);
    return ok;
}

static bool begin(struct sink *sink, struct error *error) {
    if (sink->options.compress && volume_plane_bytes(&sink->volume) > BLOSC_MAX_BUFFERSIZE)
        return fail(error, STATUS_LIMIT, "Blosc takes slices of under 2 GiB: leave out --compress");
    sink->own = calloc(1, sizeof(struct levels));
    return sink->own ? levels_begin(sink->own, &sink->volume, sink->options.pyramid, error)
                     : fail(error, STATUS_NO_MEMORY, "out of memory");
}

static bool write_plane(struct sink *sink, int64_t plane, const void *pixels, struct error *error) {
    return write_chunk(sink, 0, plane, pixels, error) &&
           levels_add(sink->own, plane, pixels, write_chunk, sink, error);
}

/* Takes over the value. */
static bool write_json(const struct sink *sink, const char *name, json_t *value, struct error *error) {
    char path[PATH_MAX + 32],
        *text = json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    snprintf(path, sizeof path, "%s/%s", sink->draft.path, name);
    const bool ok =
        (text && write_new_file(path, text, (int64_t)strlen(text))) || fail(error, STATUS_SYSTEM, "%m");
    free(text);
    json_decref(value);
    return ok;
}

/* Takes over the list, which begins with the value for the axis of time. */
static json_t *by_axes(json_t *list, const struct volume *volume) {
    if (volume->times == 0)
        json_array_remove(list, 0);
    return list;
}

json_t *zarr_describe_array(const struct volume *volume, bool is_compressed) {
    static const char *const types[PIXEL_TYPE_COUNT] = {[PIXEL_FLOAT32] = "<f4",
                                                        [PIXEL_FLOAT16] = "<f2",
                                                        [PIXEL_UINT16] = "<u2",
                                                        [PIXEL_UINT8] = "|u1",
                                                        [PIXEL_UINT32] = "<u4"};
    const json_int_t times = volume->times, slices = volume->slices, height = volume->height,
                     width = volume->width;
    json_t *compressor = is_compressed
                             ? json_pack("{ss ss si si si}", "id", "blosc", "cname", CODEC, "clevel",
                                         CODEC_LEVEL, "shuffle", BLOSC_SHUFFLE, "blocksize", 0)
                             : json_null();
    return json_pack("{si so so ss so sn si ss ss}", "zarr_format", 2, "shape",
                     by_axes(json_pack("[IIII]", times, slices, height, width), volume), "chunks",
                     by_axes(json_pack("[iiII]", 1, 1, height, width), volume), "dtype",
                     types[volume->pixel_type], "compressor", compressor, "filters", "fill_value", 0, "order",
                     "C", "dimension_separator", "/");
}

/* A translation places the middle of the first voxel. Time counts in frames. */
static json_t *describe_level(const struct sink *sink, int level) {
    const double voxel = sink_voxel_um(sink) > 0 ? sink_voxel_um(sink) : 1, step = ldexp(voxel, level),
                 start = (step - voxel) / 2;
    json_t *scale = json_pack("[ffff]", sink_frame_of(sink, 1) - sink_frame_of(sink, 0), step, step, step);
    json_t *translation = json_pack("[ffff]", sink_frame_of(sink, 0),
                                    start + voxel * (double)sink->volume.first_slice, start, start);
    return json_pack("{so s[{ss so} {ss so}]}", "path", json_sprintf("%d", level),
                     "coordinateTransformations", "type", "scale", "scale", by_axes(scale, &sink->volume),
                     "type", "translation", "translation", by_axes(translation, &sink->volume));
}

static json_t *describe_image(const struct sink *sink, int levels) {
    json_t *axes = json_pack("[{ss ss}]", "name", "t", "type", "time"), *datasets = json_array();
    for (const char *name = "zyx"; *name; name++)
        json_array_append_new(axes, json_pack("{ss# ss ss*}", "name", name, 1, "type", "space", "unit",
                                              sink_voxel_um(sink) > 0 ? "micrometer" : NULL));
    for (int level = 0; level < levels; level++)
        json_array_append_new(datasets, describe_level(sink, level));
    return json_pack("{s[{ss sO* so so}] sO}", "multiscales", "version", "0.4", "name",
                     json_object_get(sink->report, "name"), "axes", by_axes(axes, &sink->volume), "datasets",
                     datasets, RECORD_ATTRIBUTE, sink->report);
}

static bool finish(struct sink *sink, struct error *error) {
    const struct levels *levels = sink->own;
    bool ok = true;
    for (int level = 0; ok && level < levels->count; level++) {
        char name[24];
        snprintf(name, sizeof name, "%d/.zarray", level);
        ok = write_json(sink, name, zarr_describe_array(&levels->list[level].volume, sink->options.compress),
                        error);
    }
    return ok && write_json(sink, ".zgroup", json_pack("{si}", "zarr_format", 2), error) &&
           write_json(sink, ".zattrs", describe_image(sink, levels->count), error);
}

static void release(struct sink *sink) {
    levels_free(sink->own);
}

static json_t *read_attributes(const char *folder) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/.zattrs", folder);
    return json_load_file(path, 0, NULL);
}

/* What a viewer has added since, such as labels, is not ours. */
static bool owns(const char *folder, const char *name) {
    const char *rest = name + strspn(name, "0123456789");
    if (rest > name && rest[0] == '/' && rest[1])
        return strcmp(rest, "/.zarray") == 0 ||
               (!rest[strspn(rest, "0123456789/")] && (has_suffix(rest, "/") || has_suffix(rest, "/0/0")));
    json_t *attributes = read_attributes(folder);
    const bool is_ours = json_object_get(attributes, RECORD_ATTRIBUTE);
    json_decref(attributes);
    return is_ours && (strcmp(name, ".zattrs") == 0 || strcmp(name, ".zgroup") == 0 ||
                       (rest > name && strcmp(rest, "/") == 0));
}

const struct sink_format zarr_format = {.name = "Zarr",
                                        .takes =
                                            TAKES_SERIES | TAKES_FLOAT16 | TAKES_COMPRESS | TAKES_PYRAMID,
                                        .owns = owns,
                                        .begin = begin,
                                        .write = write_plane,
                                        .finish = finish,
                                        .release = release};
