/* A volume as /exchange/data, [z, y, x] or [t, z, y, x], with the job's report beside it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_packed.h"
#include "client/formats/hdf5_parts.h"
#include "client/formats/record.h"
#include "client/formats/sink.h"

static bool write_axis(hid_t file, const char *path, const double *values, int64_t count, const char *units) {
    return hdf5_write_doubles(file, path, values, count) &&
           hdf5_write_text_attribute(file, path, "units", units);
}

/* Makes /exchange a NeXus NXdata group, with the axes that silx draws. Fiji and ilastik read element_size_um.
 */
static bool describe(const struct sink *sink, hid_t file) {
    const struct volume *volume = &sink->volume;
    const double voxel_um = sink_voxel_um(sink), step = voxel_um > 0 ? voxel_um : 1;
    const char *units = voxel_um > 0 ? "um" : "voxel";
    const char *swept = sink_swept(sink);
    char z_path[64];
    snprintf(z_path, sizeof z_path, "/exchange/%s", swept ? swept : "z");
    bool has_numbers = true; /* else a sweep's axis only counts its values, which the record has */
    for (int64_t i = 0; i < volume->slices; i++)
        has_numbers &= json_is_number(sink_swept_value(sink, i));
    const int64_t widest = max64(volume->width, volume->height);
    const int rank = 3 + (volume->times > 0);
    double *z = malloc((size_t)(volume->slices + widest + volume->times) * sizeof *z);
    if (!z)
        return false;
    double *across = z + volume->slices, *frames = across + widest;
    for (int64_t i = 0; i < volume->times; i++)
        frames[i] = sink_frame_of(sink, i);
    for (int64_t i = 0; i < volume->slices; i++)
        z[i] = !swept        ? step * (double)(volume->first_slice + i)
               : has_numbers ? json_number_value(sink_swept_value(sink, i))
                             : (double)i;
    for (int64_t i = 0; i < widest; i++)
        across[i] = step * (double)i;
    const bool ok =
        hdf5_write_text_attribute(file, "/exchange/data", "axes", rank == 4 ? "t:z:y:x" : "z:y:x") &&
        (rank == 3 || write_axis(file, "/exchange/t", frames, volume->times, "frame")) &&
        write_axis(file, z_path, z, volume->slices,
                   !swept                         ? units
                   : strcmp(swept, "center") == 0 ? "pixel"
                                                  : "1") &&
        write_axis(file, "/exchange/y", across, volume->height, units) &&
        write_axis(file, "/exchange/x", across, volume->width, units) &&
        hdf5_write_texts_attribute(file, "/exchange", "axes",
                                   (const char *[]){"t", swept ? swept : "z", "y", "x"} + 4 - rank, rank) &&
        hdf5_write_text_attribute(file, "/exchange", "NX_class", "NXdata") &&
        hdf5_write_text_attribute(file, "/exchange", "signal", "data") &&
        hdf5_write_text_attribute(file, "/", "default", "exchange") &&
        (voxel_um <= 0 || hdf5_write_doubles_attribute(file, "/exchange/data", "element_size_um",
                                                       (double[]){voxel_um, voxel_um, voxel_um}, 3));
    free(z);
    return ok;
}

static bool make_dataset(struct sink *sink, hid_t file, struct error *error) {
    const struct volume *volume = &sink->volume;
    if (sink->parts)
        return parts_lay_out(sink->parts, file, "/exchange/data", volume->pixel_type,
                             (int64_t[]){volume->slices, volume->height, volume->width}, error);
    const hsize_t sizes[] = {(hsize_t)volume->times, (hsize_t)volume->slices, (hsize_t)volume->height,
                             (hsize_t)volume->width};
    const hid_t space = H5Screate_simple(3 + (volume->times > 0), sizes + (volume->times == 0), NULL);
    return (sink->own ? packed_create(sink->own, file, "/exchange/data", volume, space)
                      : hdf5_lay_out_space(file, "/exchange/data", volume->pixel_type, space,
                                           &sink->first_offset)) ||
           hdf5_fail(error, "HDF5");
}

static bool make_file(struct sink *sink, struct error *error) {
    hdf5_be_quiet();
    const hid_t file = H5Fcreate(sink->draft.path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    if (file < 0 || !hdf5_write_text(file, "/implements", "exchange:process"))
        return hdf5_close_written(file, false, error);
    if (make_dataset(sink, file, error))
        return hdf5_close_written(file, describe(sink, file), error);
    H5Fclose(file);
    return false;
}

/* HDF5 leaks half a megabyte with each file that it fails to write, and `save` may try all night. */
static bool check_room(const struct sink *sink, struct error *error) {
    static const char least[8 * KIB];
    const int64_t bytes = volume_planes(&sink->volume) * volume_plane_bytes(&sink->volume);
    return (write_file(sink->draft.path, least, sizeof least) &&
            (sink->format != &hdf5_format || ftruncate(sink->fd, bytes) == 0)) ||
           fail(error, STATUS_SYSTEM, "%m");
}

static bool lay_out(struct sink *sink, struct error *error) {
    return check_room(sink, error) && make_file(sink, error);
}

static bool begin_packed(struct sink *sink, struct error *error) {
    return ((sink->own = calloc(1, sizeof(struct packed))) ||
            fail(error, STATUS_NO_MEMORY, "out of memory")) &&
           lay_out(sink, error);
}

static bool write_to_part(struct sink *sink, int64_t plane, const void *pixels, struct error *error) {
    return parts_write(sink->parts, plane, pixels, error);
}

static bool write_packed(struct sink *sink, int64_t plane, const void *pixels, struct error *error) {
    return packed_write(sink->own, plane, pixels, error);
}

static void release_packed(struct sink *sink) {
    packed_close(sink->own, &(struct error){0});
}

static bool finish(struct sink *sink, struct error *error) {
    if ((sink->parts && !parts_close_files(sink->parts, error)) ||
        (sink->own && !packed_close(sink->own, error)))
        return false;
    char *report = json_dumps(sink->report, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    const hid_t file = H5Fopen(sink->draft.path, H5F_ACC_RDWR, H5P_DEFAULT);
    const bool ok = file >= 0 && report && hdf5_write_text(file, RECORD_DATASET, report);
    free(report);
    return hdf5_close_written(file, ok, error);
}

const struct sink_format hdf5_format = {.name = "HDF5",
                                        .takes = TAKES_SERIES | TAKES_FLOAT16 | TAKES_PARTS | TAKES_COMPRESS,
                                        .lay_out = lay_out,
                                        .write = sink_write_at_offset,
                                        .finish = finish};
const struct sink_format hdf5_parts_format = {.name = "HDF5 in parts",
                                              .takes = TAKES_FLOAT16,
                                              .lay_out = lay_out,
                                              .write = write_to_part,
                                              .finish = finish};
const struct sink_format hdf5_packed_format = {.name = "HDF5",
                                               .takes = TAKES_SERIES | TAKES_FLOAT16,
                                               .begin = begin_packed,
                                               .write = write_packed,
                                               .finish = finish,
                                               .release = release_packed};
