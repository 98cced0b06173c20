#include "client/formats/own_reels.h"

#include <blosc.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_read.h"
#include "client/formats/zarr.h"

struct own_reel {
    struct reel reel;
    struct volume volume;
    char path[PATH_MAX];
    bool (*read_lines)(const struct own_reel *own, int64_t plane, struct range lines, void *out,
                       struct error *error);
    int64_t offset;
    bool is_compressed;
    hid_t dataset;
};

static int64_t line_bytes(const struct own_reel *own) {
    return own->volume.width * pixel_bytes(own->volume.pixel_type);
}

static bool read_planes(const struct reel *reel, struct range outer, struct range inner, void *out,
                        struct error *error) {
    const struct own_reel *own = (const struct own_reel *)reel;
    for (int64_t i = 0; i < range_count(outer); i++)
        if (!own->read_lines(own, outer.first + i, inner,
                             (char *)out + i * range_count(inner) * line_bytes(own), error))
            return false;
    return true;
}

static struct own_reel *new_reel(const char *path, const struct volume *volume, struct error *error) {
    if (volume->pixel_type == PIXEL_TYPE_COUNT || volume->slices < 1 || volume->slices > MAX_ROWS ||
        volume->times < 0 || volume->times > MAX_FRAMES || volume_planes(volume) > MAX_ROWS ||
        min64(volume->width, volume->height) < 1 || max64(volume->width, volume->height) > MAX_COLUMNS) {
        error_set(error, STATUS_LIMIT, "%s must have from 1 to %d slices, of from 1 to %d voxels each way",
                  path, MAX_ROWS, MAX_COLUMNS);
        return NULL;
    }
    struct own_reel *own = calloc(1, sizeof *own);
    if (!own) {
        error_set(error, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    own->reel = (struct reel){.shape = {volume_planes(volume), volume->height, volume->width},
                              .block = {1, 1},
                              .pixel_type = volume->pixel_type,
                              .read = read_planes};
    own->volume = *volume;
    snprintf(own->reel.name, sizeof own->reel.name, "%.255s", path);
    snprintf(own->path, sizeof own->path, "%s", path);
    return own;
}

static struct reel *keep_if(bool agrees, struct own_reel *own, struct error *error) {
    if (agrees)
        return &own->reel;
    error_set(error, STATUS_INVALID,
              "%s is not as its record says: it is cut short, or another program has changed it", own->path);
    reel_close(&own->reel);
    return NULL;
}

static bool read_from(const char *path, void *out, int64_t bytes, int64_t offset, struct error *error) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const bool ok = (fd >= 0 && read_at(fd, out, bytes, offset)) ||
                    fail(error, STATUS_SYSTEM, "cannot read %s: %m", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

/* ---- Bare voxels */

static bool read_bare(const struct own_reel *own, int64_t plane, struct range lines, void *out,
                      struct error *error) {
    return read_from(own->path, out, range_count(lines) * line_bytes(own),
                     own->offset + (plane * own->volume.height + lines.first) * line_bytes(own), error);
}

struct reel *bare_reel_open(const char *path, const struct volume *volume, struct error *error) {
    struct stat file;
    if (stat(path, &file) != 0) {
        error_set(error, STATUS_INVALID, "%s: %m", path);
        return NULL;
    }
    struct own_reel *own = new_reel(path, volume, error);
    if (!own)
        return NULL;
    char ending[3] = "";
    own->read_lines = read_bare;
    own->offset = file.st_size - volume_planes(volume) * volume_plane_bytes(volume);
    /* An empty line ends NRRD's header. */
    return keep_if(has_suffix(path, ".nrrd")
                       ? read_from(path, ending, 3, own->offset - 3, error) && memcmp(ending, "#\n\n", 3) == 0
                       : own->offset == 0,
                   own, error);
}

/* ---- Zarr */

static bool unpack_lines(const struct own_reel *own, const char *path, struct range lines, void *out,
                         struct error *error) {
    const size_t bytes = (size_t)volume_plane_bytes(&own->volume);
    struct stat file;
    if (stat(path, &file) != 0)
        return fail(error, STATUS_SYSTEM, "cannot read %s: %m", path);
    size_t stated = 0;
    char *plane = malloc(bytes + (size_t)file.st_size);
    const bool ok =
        (plane || fail(error, STATUS_NO_MEMORY, "out of memory")) &&
        read_from(path, plane + bytes, file.st_size, 0, error) &&
        ((blosc_cbuffer_validate(plane + bytes, (size_t)file.st_size, &stated) == 0 && stated == bytes &&
          blosc_decompress_ctx(plane + bytes, plane, bytes, 1) == (int)bytes) ||
         fail(error, STATUS_INVALID, "%s is damaged", path));
    if (ok)
        memcpy(out, plane + lines.first * line_bytes(own), (size_t)(range_count(lines) * line_bytes(own)));
    free(plane);
    return ok;
}

static bool read_chunk(const struct own_reel *own, int64_t plane, struct range lines, void *out,
                       struct error *error) {
    const struct chunk_path path = zarr_chunk_path(own->path, 0, &own->volume, plane);
    return own->is_compressed ? unpack_lines(own, path.text, lines, out, error)
                              : read_from(path.text, out, range_count(lines) * line_bytes(own),
                                          lines.first * line_bytes(own), error);
}

struct reel *zarr_reel_open(const char *path, const struct volume *volume, struct error *error) {
    struct own_reel *own = new_reel(path, volume, error);
    if (!own)
        return NULL;
    char name[PATH_MAX + 16];
    snprintf(name, sizeof name, "%s/0/.zarray", path);
    json_t *found = json_load_file(name, 0, NULL);
    own->is_compressed = json_is_object(json_object_get(found, "compressor"));
    own->read_lines = read_chunk;
    json_t *wanted = zarr_describe_array(volume, own->is_compressed);
    const bool agrees = json_equal(found, wanted);
    json_decref(found);
    json_decref(wanted);
    return keep_if(agrees, own, error);
}

/* ---- A series in HDF5 */

static bool read_slab(const struct own_reel *own, int64_t plane, struct range lines, void *out,
                      struct error *error) {
    const struct volume *volume = &own->volume;
    const hsize_t start[] = {(hsize_t)(plane / volume->slices), (hsize_t)(plane % volume->slices),
                             (hsize_t)lines.first, 0};
    const hsize_t count[] = {1, 1, (hsize_t)range_count(lines), (hsize_t)volume->width};
    hdf5_be_quiet();
    const hid_t type = hdf5_type_of(volume->pixel_type), in_file = H5Dget_space(own->dataset),
                in_memory = H5Screate_simple(4, count, NULL);
    const bool ok = (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
                     H5Dread(own->dataset, type, in_memory, in_file, H5P_DEFAULT, out) >= 0) ||
                    hdf5_fail(error, own->path);
    H5Sclose(in_memory);
    H5Sclose(in_file);
    H5Tclose(type);
    return ok;
}

static void close_dataset(struct reel *reel) {
    H5Dclose(((struct own_reel *)reel)->dataset);
}

struct reel *hdf5_series_reel_open(const char *path, const struct volume *volume, struct error *error) {
    struct own_reel *own = new_reel(path, volume, error);
    if (!own)
        return NULL;
    struct place place;
    place_parse(&place, "::/exchange/data", path);
    own->dataset = hdf5_open_dataset(&place, error);
    own->reel.release = close_dataset;
    own->read_lines = read_slab;
    const hid_t space = H5Dget_space(own->dataset);
    const hsize_t wanted[] = {(hsize_t)volume->times, (hsize_t)volume->slices, (hsize_t)volume->height,
                              (hsize_t)volume->width};
    hsize_t sizes[H5S_MAX_RANK];
    const bool agrees =
        H5Sget_simple_extent_dims(space, sizes, NULL) == 4 && memcmp(sizes, wanted, sizeof wanted) == 0;
    H5Sclose(space);
    return keep_if(agrees, own, error);
}
