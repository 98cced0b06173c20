/* Recognises Data Exchange, NXtomo, and NeXus detectors that have an image key. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_read.h"
#include "client/formats/layout.h"
#include "client/formats/record.h"

#include "proto/settings.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define INSTRUMENT "/measurement/instrument/"
#define ACQUISITION "/process/acquisition/"

struct search {
    hid_t file;
    const char *path;
    char group[MAX_OBJECT_PATH]; /* relative names start here; it has no slash at its end */
    struct layout *layout;
};

/* Takes the first of the names that has a link. One that dangles is then reported by whoever opens it. */
static bool find(const struct search *search, const char *const *names, struct place *place) {
    for (; *names; names++) {
        const bool relative = **names != '/';
        if (snprintf(place->object, sizeof place->object, "%s%s%s", relative ? search->group : "",
                     relative ? "/" : "", *names) < (int)sizeof place->object &&
            hdf5_has_link(search->file, place->object))
            return snprintf(place->file, sizeof place->file, "%s", search->path) > 0;
    }
    place->file[0] = place->object[0] = 0;
    return false;
}

/* Some facilities log a value with each frame, so the middle one is taken. NaN if there is none. */
static double find_number(const struct search *search, const char *const *names, char units[32]) {
    struct place place;
    struct error ignored;
    struct numbers numbers = {0};
    const hid_t dataset =
        find(search, names, &place) ? H5Dopen2(search->file, place.object, H5P_DEFAULT) : -1;
    const bool found =
        dataset >= 0 && hdf5_read_numbers(dataset, &numbers, "", &ignored) && numbers.count > 0;
    const double value = found ? numbers.values[numbers.count / 2] : NAN;
    if (units)
        memcpy(units, numbers.units, sizeof numbers.units);
    free(numbers.values);
    H5Dclose(dataset);
    return value;
}

static double number_or_zero(const struct search *search, const char *name) {
    const double value = find_number(search, NAMES(name), NULL);
    return isfinite(value) ? value : 0;
}

/* A value without a unit, or one that cannot be meant, is passed over. */
static void find_setting(const struct search *search, const char *setting, const char *const *names) {
    char units[32], text[80];
    struct settings settings;
    struct error ignored;
    const double value = find_number(search, names, units);
    snprintf(text, sizeof text, "%.7g %s", value, units_shorten(units));
    const struct field *field = fields_find(settings_table, setting);
    if (field && value > 0 && field_set_text(field, &settings, text, &ignored))
        json_object_set_new(search->layout->settings, setting, json_string(text));
}

static void find_metadata(const struct search *search, const char *key, const char *name) {
    struct place place;
    char *text = find(search, NAMES(name), &place) ? hdf5_read_text(search->file, place.object) : NULL;
    if (text && text[0] && strlen(text) < 4 * KIB)
        json_object_set_new(search->layout->metadata, key, json_string(text));
    free(text);
}

/* Where the stage stood, for stitching. */
static void find_stage(const struct search *search, const char *key, const char *const *names) {
    char units[32];
    const double value = find_number(search, names, units);
    json_t *metres = json_real(value * units_in_metres(units));
    if (metres)
        json_object_set_new(search->layout->metadata, key, metres);
}

static void find_series(const struct search *search, struct place places[2], const char *name) {
    char before[32], after[32];
    snprintf(before, sizeof before, "%s_pre", name);
    snprintf(after, sizeof after, "%s_post", name);
    find(search, NAMES(before, name), &places[0]);
    find(search, NAMES(after), &places[1]);
}

static void lay_out_exchange(const struct search *search) {
    struct layout *layout = search->layout;
    layout->is_exchange = true;
    find(search, NAMES("data"), layout->stacks[STACK_PROJECTIONS]);
    find_series(search, layout->stacks[STACK_FLATS], "data_white");
    find_series(search, layout->stacks[STACK_DARKS], "data_dark");
    find(search, NAMES("theta"), &layout->angles);
    find(search, NAMES("theta_white"), &layout->flat_angles);
    find(search, NAMES("data_shift_x"), &layout->shifts);
    find(search, NAMES("data_shift_y"), &layout->row_shifts);
    layout->constants[STACK_FLATS] = number_or_zero(search, ACQUISITION "flat_fields/flat_field_value");
    layout->constants[STACK_DARKS] = number_or_zero(search, ACQUISITION "dark_fields/dark_field_value");
    layout->start_deg = number_or_zero(search, ACQUISITION "rotation/rotation_start");
    layout->step_deg = number_or_zero(search, ACQUISITION "rotation/rotation_step");
    layout->span_deg = number_or_zero(search, ACQUISITION "rotation/range");
    /* The size at the sample comes before the camera's own. */
    find_setting(search, "pixel_size",
                 NAMES(INSTRUMENT "detector/actual_pixel_size_x", INSTRUMENT "objective/resolution",
                       INSTRUMENT "detection_system/objective/resolution", INSTRUMENT "detector/pixel_size_x",
                       INSTRUMENT "detector/x_pixel_size", INSTRUMENT "detector/pixel_size"));
    find_setting(search, "energy", NAMES(INSTRUMENT "monochromator/energy"));
    find_setting(search, "distance",
                 NAMES(INSTRUMENT "camera_motor_stack/setup/camera_distance", INSTRUMENT "detector/distance",
                       INSTRUMENT "detector_motor_stack/setup/z"));
    find_metadata(search, "title", "title");
    find_metadata(search, "sample", "/measurement/sample/name");
    find_metadata(search, "start_time", ACQUISITION "start_date");
    find_stage(search, "stage_y_m",
               NAMES(INSTRUMENT "sample_motor_stack/setup/y", INSTRUMENT "sample_motor_stack/setup/sample_y",
                     INSTRUMENT "sample/setup/sample_y"));
}

/* h5py stores a bool as an enumeration of one byte, and some writers as text. */
static bool is_true(const struct search *search, const char *name) {
    struct place place;
    if (!find(search, NAMES(name), &place))
        return false;
    char *text = hdf5_read_text(search->file, place.object);
    const bool says_so = text && strcasecmp(text, "true") == 0;
    free(text);
    return says_so || number_or_zero(search, name) != 0;
}

/* 1 for a half turn, 0 for another angle, and -1 if it is not stated. */
static int half_turn(const struct search *search, const char *name) {
    char units[32];
    const double angle = find_number(search, NAMES(name), units);
    return isnan(angle) ? -1
                        : fabs(fabs(angle) * (strncasecmp(units, "rad", 3) == 0 ? 180 / M_PI : 1) - 180) < 1;
}

/* ESRF's nxtomo library has NeXus's axes, with y up and x across. It used to have z up and y across. */
static void find_flip(const struct search *search) {
    struct layout *layout = search->layout;
    const int x = half_turn(search, "transformations/rx"), y = half_turn(search, "transformations/ry"),
              z = half_turn(search, "transformations/rz");
    const bool z_is_up = x < 0 && z >= 0;
    layout->flip_is_ambiguous = x < 0 && z < 0 && y > 0;
    if (x < 0 && y < 0 && z < 0)
        layout->flip = is_true(search, "x_flipped") * FLIP_COLUMNS | is_true(search, "y_flipped") * FLIP_ROWS;
    else if (z_is_up)
        layout->flip = (z > 0) * FLIP_COLUMNS | (y > 0) * FLIP_ROWS;
    else
        layout->flip = ((y > 0) * FLIP_COLUMNS | (x > 0) * FLIP_ROWS) ^ (z > 0) * FLIP_BOTH;
}

/* `path` leads from the search's group to the NXdetector. */
static void describe_detector(const struct search *from, const char *path) {
    struct search search = *from;
    const size_t used = strlen(search.group);
    snprintf(search.group + used, sizeof search.group - used, "%s", path);
    find_flip(&search);
    find(&search, NAMES("pixel_mask", "detectorSpecific/pixel_mask"), &search.layout->pixel_mask);
    search.layout->saturation = number_or_zero(&search, "saturation_value");
}

static void lay_out_nxtomo(const struct search *search) {
    struct layout *layout = search->layout;
    find(search, NAMES("instrument/detector/data", "data/data"), layout->stacks[STACK_PROJECTIONS]);
    find(search,
         NAMES("instrument/detector/image_key_control", "data/image_key_control",
               "instrument/detector/image_key", "data/image_key"),
         &layout->image_key);
    find(search, NAMES("sample/rotation_angle", "data/rotation_angle"), &layout->angles);
    describe_detector(search, "/instrument/detector");
    find(search, NAMES("control/data"), &layout->monitor);
    find(search, NAMES("sample/x_translation"), &layout->translations[0]);
    find(search, NAMES("sample/y_translation"), &layout->translations[1]);
    find(search, NAMES("sample/z_translation"), &layout->translations[2]);
    find_setting(search, "pixel_size", NAMES("sample/x_pixel_size", "instrument/detector/x_pixel_size"));
    find_setting(
        search, "energy",
        NAMES("instrument/beam/incident_energy", "beam/incident_energy", "instrument/monochromator/energy"));
    find_setting(search, "distance", NAMES("sample/propagation_distance", "instrument/detector/distance"));
    find_metadata(search, "title", "title");
    find_metadata(search, "sample", "sample/name");
    find_metadata(search, "start_time", "start_time");
    find_stage(search, "stage_y_m", NAMES("sample/y_translation"));
    find_stage(search, "stage_z_m", NAMES("sample/z_translation"));
}

static void lay_out_detector(const struct search *search) {
    struct layout *layout = search->layout;
    find(search, NAMES("data"), layout->stacks[STACK_PROJECTIONS]);
    find(search, NAMES("image_key_control", "image_key"), &layout->image_key);
    find(search, NAMES("rotation_angle"), &layout->angles);
    describe_detector(search, "");
    find_setting(search, "pixel_size", NAMES("x_pixel_size"));
    find_setting(search, "distance", NAMES("distance"));
}

static void enter_parent(struct search *search, const char *path) {
    snprintf(search->group, sizeof search->group, "%.*s", (int)max64(0, last_name(path) - path - 1), path);
}

static bool marks_nxtomo(struct search *search, const char *path) {
    char *text = strcmp(last_name(path), "definition") == 0 ? hdf5_read_text(search->file, path) : NULL;
    const bool is_nxtomo = text && strcspn(text, " ") == 6 && strncmp(text, "NXtomo", 6) == 0;
    free(text);
    return is_nxtomo;
}

static bool marks_detector(struct search *search, const char *path) {
    struct place place;
    enter_parent(search, path);
    return strcmp(last_name(path), "image_key") == 0 && find(search, NAMES("data"), &place);
}

static bool marks_stack(struct search *search, const char *path) {
    int64_t shape[3];
    return hdf5_shape(search->file, path, shape) == 3;
}

/* Position encoders and the like have image keys too. */
static bool marks_camera(struct search *search, const char *path) {
    struct place place;
    return marks_detector(search, path) && find(search, NAMES("data"), &place) &&
           marks_stack(search, place.object);
}

/* Counts the paths that pass the test, names them or their groups, and enters the group of the first. */
static int sift(struct search *search, const json_t *paths, bool (*test)(struct search *, const char *),
                char names[256]) {
    const char *first = NULL;
    int count = 0;
    names[0] = 0;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (!test(search, path))
            continue;
        first = first ? first : path;
        enter_parent(search, path);
        const size_t used = strlen(names);
        snprintf(names + used, 256 - used, "%s%.100s", count++ ? ", " : "",
                 test == marks_stack ? path : search->group);
    }
    enter_parent(search, first ? first : "");
    return count;
}

static bool search_below(struct search *search, const char *group, struct error *error) {
    char names[256];
    json_t *paths = hdf5_list(search->file, group);
    int count = sift(search, paths, marks_nxtomo, names);
    if (count == 1)
        lay_out_nxtomo(search);
    else if (count == 0 && ((count = sift(search, paths, marks_camera, names)) ||
                            (count = sift(search, paths, marks_detector, names))))
        lay_out_detector(search);
    const bool has_stacks = count == 0 && sift(search, paths, marks_stack, names) > 0;
    json_decref(paths);
    if (count > 1)
        return fail(error, STATUS_INVALID, "it holds %d scans: name one as FILE::GROUP, from %s", count,
                    names);
    if (count == 0)
        return fail(error, STATUS_INVALID,
                    "it has no /exchange/data and no NXtomo entry: name the frames as FILE::DATASET%s%s",
                    has_stacks ? ", from " : "", names);
    return search->layout->stacks[STACK_PROJECTIONS][0].file[0] ||
           fail(error, STATUS_INVALID, "its NXtomo entry has no instrument/detector/data");
}

/* A dataset that was named may still be part of a layout, whose other parts are then of use. */
static void lay_out_dataset(struct search *search, const struct place *place) {
    struct place found;
    enter_parent(search, place->object);
    if (strncmp(place->object, "/exchange", 9) == 0 && strcmp(last_name(place->object), "data") == 0)
        lay_out_exchange(search);
    else if (find(search, NAMES("image_key"), &found))
        lay_out_detector(search);
    search->layout->stacks[STACK_PROJECTIONS][0] = *place;
}

static bool lay_out(struct search *search, const struct place *place, struct error *error) {
    const char *start = place->object[0] ? place->object : "/";
    const hid_t object = hdf5_open_object(search->file, start, error);
    if (object < 0)
        return false;
    const bool is_dataset = H5Iget_type(object) == H5I_DATASET;
    H5Oclose(object);
    if (is_dataset) {
        lay_out_dataset(search, place);
        return true;
    }
    struct place found;
    snprintf(search->group, sizeof search->group, "%s", place->object[0] ? place->object : "/exchange");
    if (strncmp(search->group, "/exchange", 9) != 0 || !find(search, NAMES("data"), &found))
        return search_below(search, start, error);
    lay_out_exchange(search);
    return true;
}

/* The standard distances cannot tell of a cone: a synchrotron's files have them too. */
static bool take_stored_settings(const struct search *search, struct error *error) {
    if (!search->layout->settings || !hdf5_has_link(search->file, RECORD_OF_SCAN))
        return true;
    find(search, NAMES(RECORD_POSES), &search->layout->poses);
    find(search, NAMES(RECORD_SHIFTS), &search->layout->own_shifts);
    char *text = hdf5_read_text(search->file, RECORD_OF_SCAN);
    json_t *record = record_parse(text ? text : "", error), *stored = json_object_get(record, "settings");
    struct settings settings;
    const bool ok = record && fields_parse(settings_table, &settings, stored, "setting", error);
    json_object_update(search->layout->settings, stored);
    json_decref(record);
    free(text);
    return ok || fail(error, error->status, RECORD_OF_SCAN ": %s", error->text);
}

bool hdf5_find_layout(struct layout *layout, const struct place *place, struct error *error) {
    struct search search = {
        .file = hdf5_open_file(place->file, error), .path = place->file, .layout = layout};
    if (search.file < 0)
        return false;
    const bool ok = (lay_out(&search, place, error) && take_stored_settings(&search, error)) ||
                    fail(error, error->status, "%s: %s", place->file, error->text);
    H5Fclose(search.file);
    return ok;
}

bool hdf5_guess_angles(struct place *angles, const char *path, int64_t frames) {
    struct error ignored;
    const hid_t file = hdf5_open_file(path, &ignored);
    json_t *paths = hdf5_list(file, "/");
    struct numbers first = {0};
    bool agree = true; /* NeXus files link to one list from many places */
    for (size_t i = 0; agree && i < json_array_size(paths); i++) {
        const char *object = json_string_value(json_array_get(paths, i)), *name = last_name(object);
        int64_t shape[3];
        if (!(strcasestr(name, "theta") || strcasestr(name, "angle")) || has_suffix(name, "_set") ||
            hdf5_shape(file, object, shape) != 1 || shape[0] != frames)
            continue;
        struct numbers numbers;
        const hid_t dataset = H5Dopen2(file, object, H5P_DEFAULT);
        agree =
            hdf5_read_numbers(dataset, &numbers, object, &ignored) &&
            (!first.values || memcmp((char *)first.values, (char *)numbers.values, 8 * (size_t)frames) == 0);
        H5Dclose(dataset);
        if (first.values) {
            free(numbers.values);
            continue;
        }
        first = numbers;
        snprintf(angles->file, sizeof angles->file, "%s", path);
        snprintf(angles->object, sizeof angles->object, "%s", object);
    }
    const bool found = agree && first.values;
    free(first.values);
    json_decref(paths);
    H5Fclose(file);
    return found;
}
