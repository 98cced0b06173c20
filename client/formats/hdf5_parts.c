#include "client/formats/hdf5_parts.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_read.h"
#include "proto/message.h"
#include "proto/pixels.h"

#define PARTS_VERSION 1
#define FOLDER_NAME "%s" PARTS_MARK "%s"
#define PART_NAME "%s/part_%02d.h5"
#define PART_DATASET "/slices"
/* JSON in the volume's file, and in each part. */
#define NOTE_OF_VOLUME "/process/tomod/parts"
#define NOTE_OF_PART "/process/tomod/part"

/* ---- Existing parts */

/* A new object, or NULL if there is none of a version that this release knows. */
static json_t *read_note(const char *path, const char *name) {
    struct error ignored;
    const hid_t file = hdf5_open_file(path, &ignored);
    if (file < 0)
        return NULL;
    char *text = hdf5_read_text(file, name);
    H5Fclose(file);
    json_t *note = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    if (json_integer_value(json_object_get(note, "format_version")) == PARTS_VERSION)
        return note;
    json_decref(note);
    return NULL;
}

static bool owns(const char *folder, const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    json_t *note = fnmatch("part_[0-9][0-9].h5", name, 0) == 0 ? read_note(path, NOTE_OF_PART) : NULL;
    const char *id = json_string_value(json_object_get(note, "id"));
    const bool ours = id && has_suffix(folder, id);
    json_decref(note);
    return ours;
}

/* The name follows from the file's own, so a copy of the file has no claim on the original's parts. */
bool parts_find(const char *volume_path, char folder[PATH_MAX], struct error *error) {
    struct stat file;
    json_t *note = lstat(volume_path, &file) == 0 && S_ISREG(file.st_mode)
                       ? read_note(volume_path, NOTE_OF_VOLUME)
                       : NULL;
    const char *id = json_string_value(json_object_get(note, "id"));
    const bool found = id && !strchr(id, '/') &&
                       snprintf(folder, PATH_MAX, FOLDER_NAME, volume_path, id) < PATH_MAX &&
                       lstat(folder, &file) == 0 && S_ISDIR(file.st_mode);
    json_decref(note);
    if (!found)
        folder[0] = 0;
    return !found || draft_check_removable(folder, owns, error);
}

/* ---- New parts */

bool parts_begin(struct parts *parts, const struct draft *volume, struct error *error) {
    parts->id = volume->lock.id;
    return draft_begin_parts(&parts->draft, volume, owns, error);
}

/* `part` is negative for the volume's own file. */
static bool write_note(const struct parts *parts, hid_t file, int part) {
    json_t *note = json_pack("{si ss si so*}", "format_version", PARTS_VERSION, "id", parts->id, "parts",
                             parts->count, "part", part < 0 ? NULL : json_integer(part));
    char *text = json_dumps(note, 0);
    const bool ok = text && hdf5_write_text(file, part < 0 ? NOTE_OF_VOLUME : NOTE_OF_PART, text);
    free(text);
    json_decref(note);
    return ok;
}

static bool make_part(struct parts *parts, int part, int pixel_type, const int64_t shape[3],
                      struct error *error) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, PART_NAME, parts->draft.path, part);
    const hid_t file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT);
    const bool ok = file >= 0 && write_note(parts, file, part) &&
                    hdf5_lay_out(file, PART_DATASET, pixel_type, shape, &parts->files[part].offset) &&
                    hdf5_write_text_attribute(file, PART_DATASET, "axes", "z:y:x");
    if (!hdf5_close_written(file, ok, error))
        return false;
    if ((parts->files[part].fd = open(path, O_WRONLY | O_CLOEXEC)) < 0)
        return fail(error, STATUS_SYSTEM, "%m");
    parts->open_count++;
    return true;
}

/* By a path from the volume's file, in which HDF5 wants each % doubled. */
static bool map_part(const struct parts *parts, int part, hid_t layout, hid_t whole, const int64_t shape[3]) {
    char folder[2 * PATH_MAX], name[2 * PATH_MAX + 32], *end = folder;
    for (const char *at = last_name(parts->draft.final_path); *at; at++)
        if ((*end++ = *at) == '%')
            *end++ = '%';
    *end = 0;
    snprintf(name, sizeof name, PART_NAME, folder, part);
    const hsize_t sizes[] = {(hsize_t)shape[0], (hsize_t)shape[1], (hsize_t)shape[2]};
    const hid_t own = H5Screate_simple(3, sizes, NULL);
    const bool ok = H5Sselect_hyperslab(whole, H5S_SELECT_SET, (hsize_t[]){(hsize_t)part, 0, 0},
                                        (hsize_t[]){(hsize_t)parts->count, 1, 1}, (hsize_t[]){sizes[0], 1, 1},
                                        (hsize_t[]){1, sizes[1], sizes[2]}) >= 0 &&
                    H5Pset_virtual(layout, whole, name, PART_DATASET, own) >= 0;
    H5Sclose(own);
    return ok;
}

bool parts_lay_out(struct parts *parts, hid_t file, const char *path, int pixel_type, const int64_t shape[3],
                   struct error *error) {
    parts->count = (int)min64(shape[0], MOST_PARTS);
    parts->slice_bytes = shape[1] * shape[2] * pixel_bytes(pixel_type);
    const hsize_t sizes[] = {(hsize_t)shape[0], (hsize_t)shape[1], (hsize_t)shape[2]};
    const hid_t whole = H5Screate_simple(3, sizes, NULL), type = hdf5_type_of(pixel_type);
    const hid_t layout = H5Pcreate(H5P_DATASET_CREATE), links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    bool ok = H5Tget_class(type) != H5T_FLOAT ||
              H5Pset_fill_value(layout, H5T_NATIVE_FLOAT, &(float){NAN}) >= 0 || hdf5_fail(error, "HDF5");
    for (int part = 0; ok && part < parts->count; part++) {
        const int64_t own[] = {divide_up(shape[0] - part, parts->count), shape[1], shape[2]};
        ok = make_part(parts, part, pixel_type, own, error) &&
             (map_part(parts, part, layout, whole, own) || hdf5_fail(error, "HDF5"));
    }
    H5Sselect_all(whole);
    const hid_t dataset =
        ok ? H5Dcreate2(file, path, type, whole, links, layout, H5P_DEFAULT) : H5I_INVALID_HID;
    ok = ok && ((dataset >= 0 && H5Dclose(dataset) >= 0 && write_note(parts, file, -1)) ||
                hdf5_fail(error, "HDF5"));
    H5Pclose(links);
    H5Pclose(layout);
    H5Tclose(type);
    H5Sclose(whole);
    return ok;
}

bool parts_write(const struct parts *parts, int64_t index, const void *pixels, struct error *error) {
    const int64_t part = index % parts->count;
    return write_at(parts->files[part].fd, pixels, parts->slice_bytes,
                    parts->files[part].offset + index / parts->count * parts->slice_bytes) ||
           fail(error, STATUS_SYSTEM, "%m");
}

bool parts_close_files(struct parts *parts, struct error *error) {
    bool ok = true;
    while (parts->open_count > 0)
        if (close(parts->files[--parts->open_count].fd) != 0)
            ok = fail(error, STATUS_SYSTEM, "%m");
    return ok;
}

void parts_free(struct parts *parts) {
    struct error ignored;
    if (!parts)
        return;
    parts_close_files(parts, &ignored);
    draft_discard(&parts->draft);
    free(parts);
}
