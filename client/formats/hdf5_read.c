#include "client/formats/hdf5_read.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/limits.h"

#define LIST_DEPTH 5
#define MOST_LISTED 50000
#define MOST_SOFT_LINKS 16

bool hdf5_is_file(const char *path) {
    hdf5_be_quiet();
    return H5Fis_hdf5(path) > 0;
}

static herr_t note_lock(unsigned depth, const H5E_error2_t *entry, void *is_locked) {
    (void)depth;
    *(bool *)is_locked |= entry->min_num == H5E_CANTLOCKFILE;
    return 0;
}

hid_t hdf5_open_file(const char *path, struct error *error) {
    hdf5_be_quiet();
    if (access(path, R_OK) != 0) {
        error_set(error, STATUS_INVALID, "%s: %m", path);
        return H5I_INVALID_HID;
    }
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    if (file >= 0)
        return file;
    bool is_locked = false;
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_lock, &is_locked);
    hdf5_fail(error, "cannot open it as HDF5");
    if (is_locked)
        error_set(
            error, STATUS_AGAIN,
            "it cannot be locked: close the program that is writing it, or set HDF5_USE_FILE_LOCKING=FALSE");
    error_set(error, error->status, "%s: %s", path, error->text);
    return file;
}

bool hdf5_has_link(hid_t file, const char *path) {
    return H5Lexists(file, path, H5P_DEFAULT) > 0;
}

/* Cuts the path after its first part that leads nowhere. */
static void cut_at_break(hid_t file, char *path) {
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if (H5Oexists_by_name(file, path, H5P_DEFAULT) <= 0)
            return;
    }
}

/* Follows soft links to the one that is broken. Leaves the error as it is if none is. */
static void explain_break(hid_t file, const char *wanted, struct error *error) {
    char path[MAX_OBJECT_PATH], value[PATH_MAX + MAX_OBJECT_PATH] = "";
    snprintf(path, sizeof path, "%s", wanted);
    for (int hop = 0; hop < MOST_SOFT_LINKS; hop++) {
        H5L_info_t link;
        const char *other_file, *object;
        cut_at_break(file, path);
        if (H5Lget_info(file, path, &link, H5P_DEFAULT) < 0) {
            error_set(error, STATUS_INVALID, "there is no %s", path);
            return;
        }
        if (link.type == H5L_TYPE_HARD || link.u.val_size >= sizeof value ||
            H5Lget_val(file, path, value, sizeof value, H5P_DEFAULT) < 0)
            return;
        if (link.type != H5L_TYPE_SOFT) {
            if (H5Lunpack_elink_val(value, link.u.val_size, NULL, &other_file, &object) >= 0)
                error_set(error, STATUS_INVALID,
                          "%s links to the file %s, which is missing, cannot be read, or has no %s", wanted,
                          other_file, object);
            return;
        }
        const char *slash = strrchr(path, '/');
        const size_t kept = value[0] == '/' || !slash ? 0 : (size_t)(slash - path) + 1;
        snprintf(path + kept, sizeof path - kept, "%.*s", (int)(sizeof path - kept - 1), value);
    }
}

hid_t hdf5_open_object(hid_t file, const char *path, struct error *error) {
    const hid_t object = H5Oopen(file, path, H5P_DEFAULT);
    if (object < 0 && !hdf5_fail(error, path))
        explain_break(file, path, error);
    return object;
}

hid_t hdf5_open_dataset(const struct place *place, struct error *error) {
    const hid_t file = hdf5_open_file(place->file, error);
    if (file < 0)
        return file;
    const hid_t object = hdf5_open_object(file, place->object, error);
    H5Fclose(file); /* the library keeps it open for the object */
    if (object >= 0 && H5Iget_type(object) == H5I_DATASET)
        return object;
    if (object >= 0)
        error_set(error, STATUS_INVALID, "%s is not a dataset", place->object);
    H5Oclose(object);
    error_set(error, error->status, "%s: %s", place->file, error->text);
    return H5I_INVALID_HID;
}

void hdf5_to_stack(int rank, hsize_t sizes[4]) {
    const hsize_t stack[] = {rank == 2 ? 1 : sizes[0], sizes[rank - 2], sizes[rank - 1]};
    memcpy(sizes, stack, sizeof stack);
}

void hdf5_from_stack(int rank, const hsize_t stack[3], hsize_t channel, hsize_t out[4]) {
    out[0] = stack[0];
    out[1] = channel;
    out[rank - 2] = stack[1];
    out[rank - 1] = stack[2];
}

int hdf5_shape(hid_t file, const char *path, int64_t shape[3]) {
    const hid_t dataset = H5Dopen2(file, path, H5P_DEFAULT), space = H5Dget_space(dataset);
    int rank = H5Sget_simple_extent_ndims(space);
    hsize_t sizes[4] = {0};
    if (rank > 0 && rank <= 4)
        H5Sget_simple_extent_dims(space, sizes, NULL);
    if (rank == 4 && sizes[1] == 1)
        hdf5_to_stack(rank--, sizes);
    for (int i = 0; i < 3; i++)
        shape[i] = (int64_t)sizes[i];
    H5Sclose(space);
    H5Dclose(dataset);
    return rank < 0 ? -1 : rank;
}

char *hdf5_read_text(hid_t file, const char *path) {
    const hid_t dataset = H5Dopen2(file, path, H5P_DEFAULT);
    const hid_t type = H5Dget_type(dataset), space = H5Dget_space(dataset);
    char *text = NULL, *lent = NULL;
    if (H5Tget_class(type) == H5T_STRING && H5Sget_simple_extent_npoints(space) == 1) {
        if (H5Tis_variable_str(type) <= 0 && (text = calloc(H5Tget_size(type) + 1, 1)))
            H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text);
        else if (H5Tis_variable_str(type) > 0 &&
                 H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, &lent) >= 0 && lent)
            text = strdup(lent);
    }
    H5free_memory(lent);
    H5Sclose(space);
    H5Tclose(type);
    H5Dclose(dataset);
    return text;
}

/* Vectors of three, as in [frame, 4, 3], count as one line. */
static int64_t width_of(hid_t space) {
    hsize_t sizes[H5S_MAX_RANK] = {0};
    const int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    if (rank < 2 || sizes[0] < 2)
        return 1;
    return max64(1, (int64_t)(rank == 3 && sizes[2] == 3 ? 3 * sizes[1] : sizes[rank - 1]));
}

bool hdf5_read_numbers(hid_t dataset, struct numbers *numbers, const char *name, struct error *error) {
    const hid_t space = H5Dget_space(dataset);
    *numbers = (struct numbers){.count = H5Sget_simple_extent_npoints(space), .width = width_of(space)};
    H5Sclose(space);
    if (numbers->count < 0 || numbers->count > MAX_FRAMES * min64(numbers->width, WIDEST_TABLE))
        return fail(error, STATUS_INVALID, "%s must be a list of at most %d numbers", name, MAX_FRAMES);
    hdf5_read_text_attribute(dataset, "units", numbers->units, sizeof numbers->units);
    if (!numbers->units[0])
        hdf5_read_text_attribute(dataset, "unit", numbers->units, sizeof numbers->units);
    numbers->values = calloc((size_t)numbers->count + 1, sizeof *numbers->values);
    if (!numbers->values)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    return H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers->values) >= 0 ||
           hdf5_fail(error, name);
}

struct listing {
    json_t *paths, *groups; /* `groups` are the paths that may be worth entering */
    const char *parent;
};

static herr_t list_link(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    (void)group;
    struct listing *listing = context;
    char path[MAX_OBJECT_PATH];
    if (snprintf(path, sizeof path, "%s/%s", strcmp(listing->parent, "/") == 0 ? "" : listing->parent,
                 name) >= (int)sizeof path)
        return 0;
    json_array_append_new(listing->paths, json_string_nocheck(path));
    if (link->type != H5L_TYPE_SOFT) /* what a soft link leads to is listed under its own name */
        json_array_append_new(listing->groups, json_string_nocheck(path));
    return json_array_size(listing->paths) >= MOST_LISTED;
}

json_t *hdf5_list(hid_t file, const char *group) {
    struct listing listing = {json_array(), json_array(), NULL};
    json_array_append_new(listing.groups, json_string_nocheck(group));
    for (size_t depth = 0, next = 0; depth < LIST_DEPTH; depth++)
        for (const size_t end = json_array_size(listing.groups);
             next < end && json_array_size(listing.paths) < MOST_LISTED; next++) {
            listing.parent = json_string_value(json_array_get(listing.groups, next));
            const hid_t opened = H5Gopen2(file, listing.parent, H5P_DEFAULT);
            if (opened < 0)
                continue;
            H5Literate(opened, H5_INDEX_NAME, H5_ITER_INC, NULL, list_link, &listing);
            H5Gclose(opened);
        }
    json_decref(listing.groups);
    return listing.paths;
}
