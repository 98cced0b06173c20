/* An HDF5 dataset as a reel. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_chunks.h"
#include "client/formats/hdf5_read.h"
#include "client/formats/hdf5_storage.h"
#include "proto/pixels.h"

struct hdf5_reel {
    struct reel reel;
    hid_t dataset;
    /* The library has one lock for everything, so plain pixels are read past it. -1 if they are not plain. */
    int fd;
    int64_t offset;
    struct chunks *chunks; /* likewise for chunks, or NULL */
};

static void release(struct reel *reel) {
    const struct hdf5_reel *own = (struct hdf5_reel *)reel;
    chunks_close(own->chunks);
    H5Dclose(own->dataset);
    if (own->fd >= 0)
        close(own->fd);
}

static bool read_plainly(const struct reel *reel, struct range outer, struct range inner, void *out,
                         struct error *error) {
    const struct hdf5_reel *own = (const struct hdf5_reel *)reel;
    const int64_t line_bytes = reel->shape[2] * pixel_bytes(reel->pixel_type);
    const int64_t run_bytes = range_count(inner) * line_bytes;
    for (int64_t i = outer.first; i < outer.end; i++)
        if (!read_at(own->fd, (char *)out + (i - outer.first) * run_bytes, run_bytes,
                     own->offset + (i * reel->shape[1] + inner.first) * line_bytes))
            return fail(error, STATUS_SYSTEM, "cannot read %s: %m", reel->name);
    return true;
}

static bool read_by_chunks(const struct reel *reel, struct range outer, struct range inner, void *out,
                           struct error *error) {
    return chunks_read(((const struct hdf5_reel *)reel)->chunks, outer, inner, out, error) ||
           fail(error, error->status, "%s: %s", reel->name, error->text);
}

static bool use_chunks(struct hdf5_reel *own, struct error *error) {
    own->reel.read = read_by_chunks;
    return (own->chunks = chunks_open(own->dataset, own->reel.pixel_type, error));
}

static bool read_by_library(const struct reel *reel, struct range outer, struct range inner, void *out,
                            struct error *error) {
    const struct hdf5_reel *own = (const struct hdf5_reel *)reel;
    hdf5_be_quiet();
    const hid_t type = hdf5_type_of(reel->pixel_type), in_file = H5Dget_space(own->dataset);
    const int rank = H5Sget_simple_extent_ndims(in_file);
    hsize_t start[4], count[4];
    hdf5_from_stack(rank, (hsize_t[]){(hsize_t)outer.first, (hsize_t)inner.first, 0}, 0, start);
    hdf5_from_stack(
        rank, (hsize_t[]){(hsize_t)range_count(outer), (hsize_t)range_count(inner), (hsize_t)reel->shape[2]},
        1, count);
    const hid_t in_memory = H5Screate_simple(rank, count, NULL);
    const bool ok = (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
                     H5Dread(own->dataset, type, in_memory, in_file, H5P_DEFAULT, out) >= 0) ||
                    hdf5_fail(error, reel->name);
    H5Sclose(in_memory);
    H5Sclose(in_file);
    H5Tclose(type);
    return ok;
}

/* Other numbers, such as signed or 64-bit ones, are read as float32. */
static int pixel_type_for(hid_t type) {
    if (H5Tget_class(type) != H5T_INTEGER || H5Tget_sign(type) != H5T_SGN_NONE)
        return PIXEL_FLOAT32;
    const size_t bytes = H5Tget_size(type);
    return bytes == 1 ? PIXEL_UINT8 : bytes == 2 ? PIXEL_UINT16 : bytes == 4 ? PIXEL_UINT32 : PIXEL_FLOAT32;
}

static bool study_type(struct hdf5_reel *own, struct error *error) {
    const hid_t stored = H5Dget_type(own->dataset);
    const hid_t wanted = hdf5_type_of(own->reel.pixel_type = pixel_type_for(stored));
    const H5T_class_t kind = H5Tget_class(stored);
    char path[PATH_MAX]; /* of the file that holds it, which a link may have led to */
    own->offset = (int64_t)H5Dget_offset(own->dataset);
    if (own->offset > 0 && !own->reel.is_unwritten && H5Tequal(stored, wanted) > 0 &&
        H5Fget_name(own->dataset, path, sizeof path) > 0)
        own->fd = open(path, O_RDONLY | O_CLOEXEC);
    own->reel.read = own->fd >= 0 ? read_plainly : read_by_library;
    H5Tclose(wanted);
    H5Tclose(stored);
    return kind == H5T_INTEGER || kind == H5T_FLOAT ||
           fail(error, STATUS_INVALID, "%s does not hold numbers", own->reel.name);
}

static bool study_shape(struct hdf5_reel *own, bool is_volume, struct error *error) {
    struct reel *reel = &own->reel;
    int64_t shape[3];
    const int rank = hdf5_shape(own->dataset, ".", shape);
    if (rank == 4)
        return fail(
            error, STATUS_UNSUPPORTED,
            "%s has four dimensions, which is read only as [frame, channel, row, column] with one channel",
            reel->name);
    if (rank != 2 && rank != 3)
        return fail(error, STATUS_INVALID, "%s must have two or three dimensions, not %d", reel->name, rank);
    reel->shape[0] = 1;
    memcpy(reel->shape + 3 - rank, shape, (size_t)rank * sizeof *shape);
    if ((uint64_t)reel->shape[0] > MAX_ROWS || (uint64_t)reel->shape[1] > MAX_ROWS ||
        (uint64_t)reel->shape[2] > MAX_COLUMNS)
        return fail(error, STATUS_LIMIT, "%s is too large: the limits are %d frames, %d rows and %d columns",
                    reel->name, MAX_FRAMES, MAX_ROWS, MAX_COLUMNS);

    char axes[64];
    hdf5_read_text_attribute(own->dataset, "axes", axes, sizeof axes);
    reel->order = rank == 2                        ? ORDER_UNSTATED
                  : strncmp(axes, "y:", 2) == 0    ? ORDER_SINOGRAM
                  : strncmp(axes, "theta", 5) == 0 ? ORDER_PROJECTION
                                                   : ORDER_UNSTATED;
    char path[32] = "";
    H5Iget_name(own->dataset, path, sizeof path);
    if (is_volume)
        return !(strstr(axes, "theta") ||
                 (strcmp(path, "/exchange/data") == 0 && hdf5_has_link(own->dataset, "/exchange/theta"))) ||
               fail(error, STATUS_INVALID, "%s is a scan, not a volume", reel->name);
    return strcmp(axes, "z:y:x") != 0 ||
           fail(error, STATUS_INVALID, "%s is a reconstructed volume, not a scan", reel->name);
}

static struct reel *open_dataset(const struct place *place, bool is_volume, struct findings *findings,
                                 struct error *error) {
    const hid_t dataset = hdf5_open_dataset(place, error);
    if (dataset < 0)
        return NULL;
    struct hdf5_reel *own = malloc(sizeof *own);
    if (!own) {
        H5Dclose(dataset);
        error_set(error, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    *own = (struct hdf5_reel){.reel.release = release, .dataset = dataset, .fd = -1};
    struct reel *reel = &own->reel;
    snprintf(reel->name, sizeof reel->name, "%.120s::%.120s", last_name(place->file), place->object);
    findings_add_file(findings, place->file);
    struct storage storage;
    if (study_shape(own, is_volume, error) &&
        hdf5_check_storage(dataset, reel->name, &storage, findings, error)) {
        memcpy(reel->block, storage.block, sizeof reel->block);
        reel->is_unwritten = !storage.has_values;
        if (study_type(own, error) && (!storage.is_for_chunks || use_chunks(own, error)))
            return reel;
    }
    reel_close(reel);
    return NULL;
}

struct reel *hdf5_reel_open(const struct place *place, struct findings *findings, struct error *error) {
    return open_dataset(place, false, findings, error);
}

struct reel *hdf5_volume_reel_open(const struct place *place, struct findings *findings,
                                   struct error *error) {
    return open_dataset(place, true, findings, error);
}
