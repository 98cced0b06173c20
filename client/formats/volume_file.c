#include "client/formats/volume_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/fence.h"
#include "client/formats/file_io.h"
#include "client/formats/file_series.h"
#include "client/formats/hdf5_read.h"
#include "client/formats/own_reels.h"
#include "client/formats/raw_names.h"
#include "client/formats/record.h"
#include "client/formats/source_parts.h"
#include "proto/pixels.h"
#include "proto/settings.h"

#define VOLUME_DATASET "/exchange/data"

/* ---- Another reel's values, as low + step * value in float32, or as a mask in uint8 */

struct mapped_reel {
    struct reel reel;
    const struct reel *plain;
    double low, step;
};

static bool read_mapped(const struct reel *reel, struct range outer, struct range inner, void *out,
                        struct error *error) {
    const struct mapped_reel *own = (const struct mapped_reel *)reel;
    const int64_t count = range_count(outer) * range_count(inner) * reel->shape[2];
    float *values = malloc((size_t)count * sizeof *values);
    void *raw = malloc((size_t)(count * pixel_bytes(own->plain->pixel_type)));
    const bool ok = ((values && raw) || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
                    own->plain->read(own->plain, outer, inner, raw, error);
    if (ok)
        pixels_to_float(values, raw, own->plain->pixel_type, count);
    for (int64_t i = 0; ok && i < count; i++)
        if (reel->pixel_type == PIXEL_UINT8)
            ((uint8_t *)out)[i] = values[i] != 0;
        else
            ((float *)out)[i] = (float)(own->low + own->step * values[i]);
    free(raw);
    free(values);
    return ok;
}

static struct reel *map_reel(struct source *source, const struct reel *plain, int pixel_type, double low,
                             double step, struct error *error) {
    struct mapped_reel *own = malloc(sizeof *own);
    if (!own) {
        error_set(error, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    *own = (struct mapped_reel){*plain, plain, low, step};
    own->reel.pixel_type = pixel_type;
    own->reel.read = read_mapped;
    own->reel.release = NULL;
    return source_keep(source, &own->reel);
}

/* ---- Volumes */

/* Leaves the record NULL for another program's volume. */
static bool find_record(const char *path, json_t **record, struct error *error) {
    *record = record_read(path, error);
    return *record || error->status == STATUS_NOT_FOUND;
}

static struct reel *open_hdf5(struct source *source, struct place *place, json_t **record,
                              struct error *error) {
    if (!place->object[0])
        strcpy(place->object, VOLUME_DATASET);
    if (strcmp(place->object, VOLUME_DATASET) == 0 && hdf5_is_file(place->file) &&
        !find_record(place->file, record, error))
        return NULL;
    const struct volume stated = volume_in(*record);
    if (stated.times == 0)
        return hdf5_volume_reel_open(place, &source->findings, error);
    findings_add_file(&source->findings, place->file);
    return hdf5_series_reel_open(place->file, &stated, error);
}

static struct reel *open_tiff(struct source *source, const char *path, json_t **record, struct error *error) {
    json_t *series = series_list(path, error);
    const char *first = json_string_value(json_array_get(series, 0));
    const bool ok = series && series_check_names(series, error) &&
                    (!is_named_tiff(first) || find_record(first, record, error));
    if (ok && message_integer(*record, "times") == 0)
        series_warn_of_gaps(series, &source->findings);
    struct reel *reel = ok ? tiff_reel_open(series, &source->findings, error) : NULL;
    json_decref(series);
    return reel;
}

static struct reel *open_own(struct source *source, const char *path, json_t **record, struct error *error) {
    char attributes[PATH_MAX + 16];
    if (access(path, R_OK) != 0) {
        error_set(error, STATUS_INVALID, "%s: %m", path);
        return NULL;
    }
    if (!(*record = record_read(path, error))) {
        error_set(error, error->status, "Zarr, NRRD and raw volumes are read only as tomoctl writes them: %s",
                  error->text);
        return NULL;
    }
    const struct volume stated = volume_in(*record);
    snprintf(attributes, sizeof attributes, "%s/.zattrs", path);
    findings_add_file(&source->findings, is_folder(path) ? attributes : path);
    return (is_folder(path) ? zarr_reel_open : bare_reel_open)(path, &stated, error);
}

/* The record is a new object, or NULL. */
static struct reel *open_reel(struct source *source, const char *path, json_t **record, struct error *error) {
    *source = (struct source){.no_data = NAN,
                              .settings = json_object(),
                              .metadata = json_object(),
                              .findings = {json_array(), warnings_new()}};
    *record = NULL;
    struct place place;
    struct raw_names raw;
    place_parse(&place, path, "");
    if (raw_names_for(&raw, path)) {
        findings_add_file(&source->findings, raw.header);
        if (has_suffix(path, ".vgi") && access(raw.voxels, F_OK) != 0)
            memcpy(raw.voxels + strlen(raw.voxels) - strlen(".vol"), ".vol", sizeof ".vol");
        return source_keep(source, open_own(source, raw.voxels, record, error));
    }
    if (has_suffix(path, ".zarr") || has_suffix(path, ".zarr/") || has_suffix(path, ".nrrd"))
        return source_keep(source, open_own(source, path, record, error));
    return source_keep(source, place.object[0] || hdf5_is_file(place.file)
                                   ? open_hdf5(source, &place, record, error)
                                   : open_tiff(source, path, record, error));
}

static bool add_slices(struct source *source, struct reel *reel, struct error *error) {
    const int64_t *shape = reel->shape;
    if (shape[0] < 1 || shape[0] > MAX_ROWS || shape[1] < 1 || shape[1] > MAX_COLUMNS || shape[2] < 1 ||
        shape[2] > MAX_COLUMNS)
        return fail(error, STATUS_LIMIT, "%s must have from 1 to %d slices, of from 1 to %d voxels each way",
                    reel->name, MAX_ROWS, MAX_COLUMNS);
    reel->order = ORDER_SINOGRAM;
    return source_add(source, STACK_PROJECTIONS, reel, NULL, error);
}

/* Fills in what says how to read the values, and leaves the defaults for another program's volume. */
static bool take_record(struct source *source, const char *path, const json_t *record,
                        struct settings *settings, struct error *error) {
    static const char *const wanted[] = {"unit", "output_type", "output_range"};
    fields_set_defaults(settings_table, settings);
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(wanted); i++) {
        json_t *value = json_object_get(json_object_get(record, "settings"), wanted[i]);
        ok = !value || field_set(fields_find(settings_table, wanted[i]), settings, value, error) ||
             fail(error, error->status, "%s: %s", path, error->text);
    }
    const double voxel_m = json_number_value(json_object_get(record, "voxel_size_m"));
    if (voxel_m > 0)
        json_object_set_new(source->settings, "pixel_size", json_sprintf("%.12gm", voxel_m));
    if (ok && settings->unit != UNIT_PER_VOXEL) {
        json_object_set_new(source->settings, "unit", json_string(setting_choice("unit", settings->unit)));
        ok = voxel_m > 0 || fail(error, STATUS_INVALID, "%s has a unit of length, but no voxel size", path);
    }
    return ok;
}

/* Its values are multiplied by `gain`. */
static bool add_values(struct source *source, struct reel *reel, const struct settings *settings, double gain,
                       struct error *error) {
    const struct interval range = settings->output_range;
    const double largest = settings->output_type == PIXEL_UINT8 ? UINT8_MAX : UINT16_MAX;
    if (isfinite(range.low))
        reel = map_reel(source, reel, PIXEL_FLOAT32, gain * range.low,
                        gain * (range.high - range.low) / largest, error);
    else if (gain != 1)
        reel = map_reel(source, reel, PIXEL_FLOAT32, 0, gain, error);
    return reel && add_slices(source, reel, error);
}

static bool check_single(const char *path, const json_t *record, struct error *error) {
    return message_integer(record, "times") == 0 ||
           fail(error, STATUS_INVALID, "%s is a time series, not one volume", path);
}

bool volume_open(struct source *source, const char *path, struct error *error) {
    json_t *record;
    struct settings settings;
    struct reel *reel = open_reel(source, path, &record, error);
    const double gain = (double)max64(1, message_integer(record, RECORD_BINNED));
    const bool ok = reel && check_single(path, record, error) &&
                    take_record(source, path, record, &settings, error) &&
                    add_values(source, reel, &settings, gain, error);
    json_decref(record);
    return ok;
}

bool volume_open_mask(struct source *source, const char *path, struct error *error) {
    json_t *record;
    struct reel *reel = open_reel(source, path, &record, error);
    const bool ok = reel && check_single(path, record, error) &&
                    (reel = map_reel(source, reel, PIXEL_UINT8, 0, 1, error)) &&
                    add_slices(source, reel, error);
    json_decref(record);
    return ok;
}

/* A folder may have lost or gained files, and a pattern may name only some. */
static bool find_shape(struct volume_file *file, const struct reel *reel, struct error *error) {
    const struct volume stated = volume_in(file->record);
    const bool is_whole = stated.slices <= MAX_ROWS && stated.times >= 0 && stated.times <= MAX_FRAMES &&
                          volume_planes(&stated) == reel->shape[0];
    file->volume = (struct volume){is_whole ? stated.first_slice : 0,
                                   is_whole ? stated.slices : reel->shape[0],
                                   reel->shape[2],
                                   reel->shape[1],
                                   is_whole ? stated.times : 0,
                                   reel->pixel_type};
    return is_whole || !file->record || !is_folder(file->path) ||
           fail(error, STATUS_INVALID,
                "%s has %" PRId64 " slices, but was written with another number: to take "
                "just those, name them by a pattern in quotes",
                file->path, reel->shape[0]);
}

bool volume_file_open(struct volume_file *file, const char *path, struct error *error) {
    struct settings settings;
    file->path = path;
    struct reel *reel = open_reel(&file->source, path, &file->record, error);
    return fence_check_all(file->source.findings.files, error) && reel &&
           take_record(&file->source, path, file->record, &settings, error) &&
           find_shape(file, reel, error) && add_values(&file->source, reel, &settings, 1, error);
}

bool volume_file_read(struct volume_file *file, int64_t plane, struct range lines, float *out,
                      struct error *error) {
    const int type = file->source.stacks[STACK_PROJECTIONS].pixel_type;
    const int64_t count = range_count(lines) * file->volume.width;
    void *stored = type == PIXEL_FLOAT32 ? out : malloc((size_t)(count * pixel_bytes(type)));
    const bool ok =
        (stored || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
        source_read(&file->source, STACK_PROJECTIONS, lines, (struct range){plane, plane + 1}, stored, error);
    if (ok && stored != out)
        pixels_to_float(out, stored, type, count);
    if (stored != out)
        free(stored);
    return ok;
}

void volume_file_close(struct volume_file *file) {
    source_close(&file->source);
    json_decref(file->record);
}
