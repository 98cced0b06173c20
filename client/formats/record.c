#include "client/formats/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/fence.h"
#include "client/formats/file_io.h"
#include "client/formats/file_series.h"
#include "client/formats/hdf5_read.h"
#include "client/formats/picture.h"
#include "client/formats/raw_names.h"
#include "client/formats/tiff_util.h"
#include "proto/settings.h"
#include "proto/warnings.h"

void record_add(json_t *report, const json_t *additions) {
    json_t *rest = json_deep_copy(additions);
    warnings_copy(report, rest, NULL);
    json_object_del(rest, "warnings");
    json_object_del(rest, "warning_codes");
    json_object_update_recursive(report, rest);
    json_decref(rest);
}

struct typed_value record_value_text(const json_t *value) {
    struct typed_value typed;
    if (json_is_string(value))
        snprintf(typed.text, sizeof typed.text, "%s", json_string_value(value));
    else
        snprintf(typed.text, sizeof typed.text, "%.10g", json_number_value(value));
    return typed;
}

void record_stamp(json_t *report) {
    json_object_set_new(report, "format_version", json_integer(RECORD_VERSION));
    json_object_set_new(report, "software", json_string(RECORD_SOFTWARE));
    char date[32];
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    json_object_set_new(report, "date", json_string(date));
}

char *record_as_line(const json_t *record, const char *awkward) {
    char *plain = json_dumps(record, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)), *line = NULL;
    size_t size;
    FILE *out = plain ? open_memstream(&line, &size) : NULL;
    for (const char *at = plain; out && *at; at++)
        strchr(awkward, *at) ? fprintf(out, "\\u%04x", *at) : fputc(*at, out);
    if (out)
        fclose(out);
    free(plain);
    return line;
}

struct interval record_range(const json_t *record) {
    struct settings settings = {.output_range = {NAN, NAN}};
    field_set(fields_find(settings_table, "output_range"), &settings,
              json_object_get(json_object_get(record, "settings"), "output_range"), &(struct error){0});
    return isfinite(settings.output_range.low) ? settings.output_range : (struct interval){NAN, NAN};
}

static bool check(const json_t *record, struct error *error) {
    const double version = json_number_value(json_object_get(record, "format_version"));
    if (version > RECORD_VERSION)
        return fail(error, STATUS_UNSUPPORTED,
                    "it has format version %g, but this release reads up to %d: use a newer tomoctl", version,
                    RECORD_VERSION);
    return json_is_object(json_object_get(record, "settings")) ||
           fail(error, STATUS_INVALID, "it has no object named \"settings\"");
}

json_t *record_parse(const char *text, struct error *error) {
    json_error_t reason;
    json_t *whole = json_loads(skip_byte_order_mark(text), JSON_REJECT_DUPLICATES, &reason);
    if (!whole) {
        error_set(error, STATUS_INVALID, "it is not JSON in UTF-8: line %d: %s", reason.line, reason.text);
        return NULL;
    }
    json_t *inner = json_object_get(whole, RECORD_ATTRIBUTE), *record = inner ? inner : whole;
    record = check(record, error) ? json_incref(record) : NULL;
    json_decref(whole);
    return record;
}

static char *none_stored(const char *path, struct error *error) {
    error_set(error, STATUS_NOT_FOUND, "%s has no stored settings: it is not a volume that tomoctl wrote",
              path);
    return NULL;
}

static char *text_in_hdf5(const char *path, struct error *error) {
    const hid_t file = hdf5_open_file(path, error);
    if (file < 0)
        return NULL;
    char *text = hdf5_read_text(file, RECORD_DATASET);
    H5Fclose(file);
    return text ? text : none_stored(path, error);
}

static char *text_in_tiff(const char *path, struct error *error) {
    json_t *series = series_list(path, error);
    TIFF *tiff = series ? tiff_open(json_string_value(json_array_get(series, 0)), error) : NULL;
    json_decref(series);
    if (!tiff)
        return NULL;
    const char *description = NULL;
    const char *line =
        TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description) ? strstr(description, RECORD_LINE) : NULL;
    line = line ? line + strlen(RECORD_LINE) : NULL;
    char *text = line ? strndup(line, strcspn(line, "\n")) : NULL;
    TIFFClose(tiff);
    return text ? text : none_stored(path, error);
}

static char *text_in_nrrd(const char *path, struct error *error) {
    FILE *file = fopen(path, "re");
    if (!file) {
        error_set(error, STATUS_INVALID, "%s: %m", path);
        return NULL;
    }
    const char *mark = &RECORD_COMMENT[1];
    char *line = NULL, *text = NULL;
    for (size_t size = 0; !text && getline(&line, &size, file) > 2;)
        text = strncmp(line, mark, strlen(mark)) == 0 ? strdup(line + strlen(mark)) : NULL;
    free(line);
    fclose(file);
    return text ? text : none_stored(path, error);
}

static char *text_in(const char *path, struct error *error) {
    char attributes[PATH_MAX + 16], *text;
    struct raw_names raw;
    size_t size;
    snprintf(attributes, sizeof attributes, "%s/.zattrs", path);
    if (access(attributes, F_OK) == 0)
        return read_text_file(attributes, &size, error);
    if (is_folder(path) || is_named_tiff(path))
        return text_in_tiff(path, error);
    if (raw_names_for(&raw, path))
        return access(raw.record, F_OK) == 0 ? read_text_file(raw.record, &size, error)
                                             : none_stored(path, error);
    if (has_suffix(path, ".nrrd"))
        return text_in_nrrd(path, error);
    if (has_suffix(path, ".png") && access(path, R_OK) == 0)
        return (text = picture_read_record(path)) ? text : none_stored(path, error);
    if (hdf5_is_file(path))
        return text_in_hdf5(path, error);
    return read_text_file(path, &size, error);
}

json_t *record_read(const char *path, struct error *error) {
    char *text = fence_check(path, error) ? text_in(path, error) : NULL;
    json_t *record = text ? record_parse(text, error) : NULL;
    if (text && !record)
        error_set(error, error->status, "%s: %s", path, error->text);
    free(text);
    return record;
}

bool record_exists(const char *path) {
    json_t *record = record_read(path, &(struct error){0});
    json_decref(record);
    return record;
}
