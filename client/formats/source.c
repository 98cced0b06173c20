/* Opens a scan's frames, from where the user says they are, or else from where its layout has them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/fence.h"
#include "client/formats/file_io.h"
#include "client/formats/file_series.h"
#include "client/formats/hdf5_read.h"
#include "client/formats/series_order.h"
#include "client/formats/source_beam.h"
#include "client/formats/source_parts.h"

#define AT(member) offsetof(struct source_options, member)
const struct field source_fields[] = {
    {"angles", FIELD_TEXT, AT(angles), "", .max = PATH_MAX - 1, .follows = "poses",
     .help = "START:STOP in degrees, without STOP, or a text file, or [FILE]::DATASET; overrides the input's "
             "own"},
    {"angles_inclusive", FIELD_BOOL, AT(angles_inclusive), "false", .follows = "angles poses",
     .help = "The last projection is at STOP"},
    {"poses", FIELD_TEXT, AT(poses), "", .max = PATH_MAX - 1, .follows = "angles",
     .help = "In place of angles, twelve numbers for each projection: a text file, [FILE]::DATASET, or none"},
    {"flats", FIELD_TEXT, AT(flats), "", .max = PATH_MAX - 1,
     .help = "A TIFF file, folder or 'pattern', an HDF5 file, [FILE]::DATASET, or none"},
    {"darks", FIELD_TEXT, AT(darks), "", .max = PATH_MAX - 1,
     .help = "The dark frames, in any form that --flats takes"},
    {"image_key", FIELD_TEXT, AT(image_key), "", .max = PATH_MAX - 1,
     .help = "Which frames are projections (0), flats (1) and darks (2): a text file, or [FILE]::DATASET"},
    {"shifts", FIELD_TEXT, AT(shifts), "", .max = PATH_MAX - 1,
     .help = "Columns, or columns and rows, by which each projection has moved: like --poses"},
    {"input_order", FIELD_CHOICE, AT(input_order), "auto",
     .choices = (const char *const[]){"auto", "projection", "sinogram", NULL},
     .help = "What each image of the input is"},
    {"sort_by", FIELD_CHOICE, AT(sort_by), "auto",
     .choices = (const char *const[]){"auto", "name", "number", NULL},
     .help = "The order of files whose names have another number, such as the angle, before a running one"},

    {"transpose", FIELD_BOOL, AT(transpose), "false",
     .help = "The rotation axis lies along the frames' rows"},
    {"no_data", FIELD_REAL, AT(no_data), "auto", -3.4e38, 3.4e38,
     .help = "The value of pixels that measured nothing; auto is as the file says"},
    {0},
};

static bool is_hdf5(const struct place *place) {
    return place->object[0] || hdf5_is_file(place->file);
}

static const char *given_for(const struct opening *opening, int stack) {
    return stack == STACK_FLATS ? opening->options->flats : opening->options->darks;
}

static bool add_dataset(struct source *source, int stack, const struct place *place,
                        const struct numbers *keys, struct error *error) {
    struct reel *reel = source_keep(source, hdf5_reel_open(place, &source->findings, error));
    return reel && source_add(source, stack, reel, keys, error);
}

/* A single image is a frame, unless the scan is a single sinogram. */
static bool add_images(struct source *source, int stack, const json_t *series, struct error *error) {
    struct reel *reel = source_keep(source, tiff_reel_open(series, &source->findings, error));
    if (reel && reel->shape[1] == source->rows)
        reel->order = ORDER_PROJECTION;
    return reel && source_add(source, stack, reel, NULL, error);
}

/* The flats or darks that have datasets of their own. Those that are all zero only stand in for them. */
static bool add_own_datasets(struct source *source, int stack, const struct layout *layout,
                             struct error *error) {
    for (int i = 0; i < 2; i++) {
        if (!layout->stacks[stack][i].file[0])
            continue;
        bool blank;
        struct reel *reel =
            source_keep(source, hdf5_reel_open(&layout->stacks[stack][i], &source->findings, error));
        if (!reel || !reel_is_blank(reel, &blank, error) ||
            (!blank && !source_add(source, stack, reel, NULL, error)))
            return false;
        if (blank && stack == STACK_FLATS)
            warnings_add(source->findings.warnings, WARNING_ALL_ZERO, reel->name);
    }
    return true;
}

static bool has_key(const struct numbers *keys, int key) {
    for (int64_t i = 0; i < keys->count; i++)
        if (keys->values[i] == key)
            return true;
    return false;
}

/* Another scan's flats or darks, or all its frames if it marks none as such. */
static bool add_from_scan(struct source *source, int stack, const struct place *place, struct error *error) {
    struct layout *layout = calloc(1, sizeof *layout);
    struct numbers keys = {0};
    bool ok =
        (layout || fail(error, STATUS_NO_MEMORY, "out of memory")) && hdf5_find_layout(layout, place, error);
    if (ok && strcmp(place->object, layout->stacks[STACK_PROJECTIONS][0].object) != 0)
        ok = add_own_datasets(source, stack, layout, error);
    if (ok && source->stacks[stack].frames == 0)
        ok = (!layout->image_key.file[0] || source_read_numbers(source, &layout->image_key, &keys, error)) &&
             add_dataset(source, stack, layout->stacks[STACK_PROJECTIONS],
                         has_key(&keys, stack) ? &keys : NULL, error);
    free(keys.values);
    free(layout);
    return ok;
}

static json_t *split_off(json_t *series, int stack) {
    return series_split_off(series, stack == STACK_FLATS ? "flat" : "dark");
}

/* A folder may hold flats and darks together. Then only those that are named as such count. */
static json_t *list_given(const char *path, int stack, struct error *error) {
    json_t *all = series_list(path, error);
    if (!all || !is_folder(path))
        return all;
    json_t *named = split_off(all, stack), *chosen = NULL;
    if (json_array_size(named) > 0)
        chosen = json_incref(named);
    else if (series_check_names(all, error))
        chosen = json_incref(all);
    json_decref(named);
    json_decref(all);
    return chosen;
}

static bool add_given(struct opening *opening, int stack, struct error *error) {
    struct place place;
    place_parse(&place, given_for(opening, stack), opening->input.file);
    if (strcmp(given_for(opening, stack), "none") == 0)
        return true;
    if (is_hdf5(&place))
        return add_from_scan(opening->source, stack, &place, error);
    json_t *series = list_given(place.file, stack, error);
    const bool ok = series && add_images(opening->source, stack, series, error);
    json_decref(series);
    return ok;
}

static bool add_constant(struct source *source, int stack, double value, struct error *error) {
    if (value <= 0 || source->stacks[stack].frames > 0)
        return true;
    warnings_add(source->findings.warnings, WARNING_CONSTANT_USED, stack_names[stack], value);
    struct reel *reel =
        source_keep(source, constant_reel_open(source->rows, source->columns, (float)value, error));
    return reel && source_add(source, stack, reel, NULL, error);
}

/* `beside` has the TIFF files that lie among the projections and are named as flats or darks, or is NULL. */
static bool add_calibration(struct opening *opening, int stack, struct reel *frames, const json_t *beside,
                            struct error *error) {
    struct source *source = opening->source;
    if (given_for(opening, stack)[0])
        return add_given(opening, stack, error) ||
               fail(error, error->status, "the %s: %s", stack_names[stack], error->text);
    if (opening->keys.values && has_key(&opening->keys, stack))
        return source_add(source, stack, frames, &opening->keys, error);
    if (json_array_size(beside) > 0)
        return add_images(source, stack, beside, error);
    return add_own_datasets(source, stack, &opening->layout, error) &&
           add_constant(source, stack, opening->layout.constants[stack], error);
}

/* A scan that was stopped has keys for frames that never came. */
static void cut_keys(struct opening *opening, const struct reel *frames) {
    const int64_t count = frames->shape[frames->order == ORDER_SINOGRAM];
    bool lost_any = false;
    for (int64_t i = count; i < opening->keys.count; i++)
        lost_any |= opening->keys.values[i] >= KEY_PROJECTION && opening->keys.values[i] <= KEY_DARK;
    if (opening->options->image_key[0] || !lost_any || count == 0)
        return;
    warnings_add(opening->source->findings.warnings, WARNING_ABORTED_SCAN, count, opening->keys.count);
    opening->planned_frames = opening->keys.count;
    opening->keys.count = count;
}

static bool add_stacks(struct opening *opening, struct reel *frames, json_t *const beside[STACK_COUNT],
                       struct error *error) {
    struct source *source = opening->source;
    const struct source_options *options = opening->options;
    if (!source_keep(source, frames))
        return false;
    if (options->input_order > 0)
        frames->order = options->input_order - 1;
    else if (frames->order == ORDER_UNSTATED)
        frames->order = frames->shape[0] == 1 ? ORDER_SINOGRAM : ORDER_PROJECTION;

    struct place key = opening->layout.image_key;
    if (options->image_key[0])
        place_parse(&key, options->image_key, opening->input.file);
    if (key.file[0] && !source_read_numbers(source, &key, &opening->keys, error))
        return false;
    cut_keys(opening, frames);
    if (!source_add(source, STACK_PROJECTIONS, frames, &opening->keys, error))
        return false;
    if (source->stacks[STACK_PROJECTIONS].frames == 0)
        return fail(error, STATUS_INVALID, "the image key, %s, marks no frame as a projection",
                    place_text(&key).text);
    return add_calibration(opening, STACK_FLATS, frames, beside[STACK_FLATS], error) &&
           add_calibration(opening, STACK_DARKS, frames, beside[STACK_DARKS], error);
}

static bool open_hdf5(struct opening *opening, struct error *error) {
    struct source *source = opening->source;
    findings_add_file(&source->findings, opening->input.file);
    return hdf5_find_layout(&opening->layout, &opening->input, error) &&
           add_stacks(opening,
                      hdf5_reel_open(opening->layout.stacks[STACK_PROJECTIONS], &source->findings, error),
                      (json_t *[STACK_COUNT]){0}, error);
}

static bool open_tiff(struct opening *opening, struct error *error) {
    struct findings *findings = &opening->source->findings;
    const bool folder = is_folder(opening->input.file);
    json_t *series[STACK_COUNT] = {series_list(opening->input.file, error)};
    if (!series[0])
        return false;
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++) {
        struct error ignored; /* it comes again when they are opened */
        json_t *given =
            given_for(opening, stack)[0] ? list_given(given_for(opening, stack), stack, &ignored) : NULL;
        series_drop(series[0], given);
        json_decref(given);
        series[stack] = folder ? split_off(series[0], stack) : NULL;
    }
    bool is_plain = true;
    bool ok = (json_array_size(series[0]) > 0 ||
               fail(error, STATUS_INVALID, "%s has only flats and darks: name the projections' own folder",
                    opening->input.file)) &&
              series_check_names(series[0], error) &&
              series_put_in_order(series[0], opening->options->sort_by, &is_plain, error);
    if (ok && is_plain)
        series_warn_of_gaps(series[0], findings);
    ok = ok && add_stacks(opening, tiff_reel_open(series[0], findings, error), series, error);
    for (int i = 0; i < STACK_COUNT; i++)
        json_decref(series[i]);
    return ok;
}

static bool open_scanner(struct opening *opening, struct error *error) {
    json_t *series = scanner_read(&opening->scanner, error);
    struct reel *reel = series ? tiff_reel_open(series, &opening->source->findings, error) : NULL;
    json_decref(series);
    if (reel)
        reel->order = ORDER_PROJECTION;
    return add_stacks(opening, reel, (json_t *[STACK_COUNT]){0}, error) &&
           scanner_complete(&opening->scanner, error);
}

static bool open_frames(struct opening *opening, struct error *error) {
    if (is_hdf5(&opening->input))
        return open_hdf5(opening, error);
    return scanner_find(&opening->scanner, opening->input.file, error) &&
           (opening->scanner.path[0] ? open_scanner : open_tiff)(opening, error);
}

static bool check_places(const struct opening *opening, struct error *error) {
    bool ok = fence_check(opening->input.file, error);
    for (const struct field *field = source_fields; ok && field->name; field++) {
        struct place place;
        place_parse(&place, field->kind == FIELD_TEXT ? (const char *)opening->options + field->offset : "",
                    opening->input.file);
        ok = !strchr(place.file, '/') || fence_check(place.file, error);
    }
    return ok;
}

bool source_open(struct source *source, const char *path, const struct source_options *options,
                 struct error *error) {
    *source = (struct source){.no_data = NAN,
                              .settings = json_object(),
                              .metadata = json_object(),
                              .needs = json_object(),
                              .findings = {json_array(), warnings_new()}};
    struct opening opening = {.source = source,
                              .options = options,
                              .layout = {.settings = source->settings, .metadata = source->metadata},
                              .scanner = {.source = source, .is_joined = options->is_joined}};
    place_parse(&opening.input, path, "");
    const bool ok = check_places(&opening, error) && open_frames(&opening, error) &&
                    source_find_views(&opening, error) && source_find_detector(&opening, error) &&
                    source_find_movements(&opening, error);
    free(opening.keys.values);
    scanner_free(&opening.scanner);
    return fence_check_all(source->findings.files, error) && ok;
}

void source_close(struct source *source) {
    reel_close(source->reels);
    for (int i = 0; i < STACK_COUNT; i++)
        free(source->stacks[i].runs);
    beam_free(source->beam);
    free(source->monitor);
    free(source->angles_rad);
    free(source->shifts_columns);
    free(source->shifts_rows);
    free(source->poses);
    for (int i = 0; i < source->movement_count; i++)
        free(source->movements[i].values);
    json_decref(source->settings);
    json_decref(source->metadata);
    json_decref(source->needs);
    json_decref(source->findings.files);
    json_decref(source->findings.warnings);
    *source = (struct source){0};
}

bool source_check_needs(const struct source *source, const json_t *given, struct error *error) {
    const char *setting;
    json_t *reason;
    json_object_foreach(source->needs, setting, reason) {
        if (!json_object_get(given, setting))
            return fail(error, STATUS_UNSUPPORTED, "%s", json_string_value(reason));
    }
    return true;
}

bool source_check_output(const struct source *source, const char *output, struct error *error) {
    char folder[PATH_MAX], real[PATH_MAX];
    if (!realpath(output, folder))
        return true;
    const size_t length = strlen(folder);
    for (size_t i = 0; i < json_array_size(source->findings.files); i++) {
        const char *path = json_string_value(json_array_get(source->findings.files, i));
        if (is_same_file(path, output))
            return fail(error, STATUS_INVALID, "the output, %s, is the input: name another", output);
        if (realpath(path, real) && strncmp(real, folder, length) == 0 && real[length] == '/')
            return fail(error, STATUS_INVALID, "the output, %s, holds the input %s: name another", output,
                        path);
    }
    return true;
}
