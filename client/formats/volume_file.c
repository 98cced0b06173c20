#include "client/formats/volume_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "client/formats/file_series.h"
#include "client/formats/hdf5_read.h"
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

/* Sets *recorded to the file that would have its record, or to NULL. It lives as long as the source. */
static struct reel *open_reel(struct source *source, const char *path, const char **recorded,
                              struct error *error) {
    *source = (struct source){.no_data = NAN,
                              .settings = json_object(),
                              .metadata = json_object(),
                              .findings = {json_array(), warnings_new()}};
    struct place place;
    place_parse(&place, path, "");
    struct reel *reel = NULL;
    bool may_have_record = false;
    if (place.object[0] || hdf5_is_file(place.file)) {
        if (!place.object[0])
            strcpy(place.object, VOLUME_DATASET);
        may_have_record = strcmp(place.object, VOLUME_DATASET) == 0;
        reel = source_keep(source, hdf5_volume_reel_open(&place, &source->findings, error));
    } else if (has_suffix(path, ".zarr") || has_suffix(path, ".zarr/")) {
        error_set(error, STATUS_UNSUPPORTED, "%s is Zarr, but a volume is read from HDF5 or TIFF", path);
    } else {
        json_t *series = series_list(path, error);
        if (series && series_check_names(series, error)) {
            const char *first = json_string_value(json_array_get(series, 0));
            may_have_record = has_suffix(first, ".tif") || has_suffix(first, ".tiff");
            series_warn_of_gaps(series, &source->findings);
            reel = source_keep(source, tiff_reel_open(series, &source->findings, error));
        }
        json_decref(series);
    }
    *recorded = may_have_record ? json_string_value(json_array_get(source->findings.files, 0)) : NULL;
    return reel;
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
static bool take_record(struct source *source, const char *path, struct settings *settings,
                        struct error *error) {
    static const char *const wanted[] = {"unit", "output_type", "output_range"};
    fields_set_defaults(settings_table, settings);
    json_t *record = path ? record_read(path, error) : NULL;
    if (!record)
        return !path || error->status == STATUS_NOT_FOUND;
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
    json_decref(record);
    return ok;
}

bool volume_open(struct source *source, const char *path, struct error *error) {
    const char *recorded;
    struct settings settings;
    struct reel *reel = open_reel(source, path, &recorded, error);
    if (!reel || !take_record(source, recorded, &settings, error))
        return false;
    const struct interval range = settings.output_range;
    const double largest = settings.output_type == PIXEL_UINT8 ? UINT8_MAX : UINT16_MAX;
    if (!isnan(range.low))
        reel = map_reel(source, reel, PIXEL_FLOAT32, range.low, (range.high - range.low) / largest, error);
    return reel && add_slices(source, reel, error);
}

bool volume_open_mask(struct source *source, const char *path, struct error *error) {
    const char *recorded;
    struct reel *reel = open_reel(source, path, &recorded, error);
    return reel && (reel = map_reel(source, reel, PIXEL_UINT8, 0, 1, error)) &&
           add_slices(source, reel, error);
}
