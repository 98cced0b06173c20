/* A volume as /exchange/data, [z, y, x], with the job's report beside it. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/formats/file_io.h"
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
    const bool is_sweep = !isnan(sink_center_of(sink, 0));
    const int64_t widest = max64(volume->width, volume->height);
    double *z = malloc((size_t)(volume->slices + widest) * sizeof *z);
    if (!z)
        return false;
    double *across = z + volume->slices;
    for (int64_t i = 0; i < volume->slices; i++)
        z[i] = is_sweep ? sink_center_of(sink, i) : step * (double)(volume->first_slice + i);
    for (int64_t i = 0; i < widest; i++)
        across[i] = step * (double)i;
    const bool ok =
        write_axis(file, is_sweep ? "/exchange/center" : "/exchange/z", z, volume->slices,
                   is_sweep ? "pixel" : units) &&
        write_axis(file, "/exchange/y", across, volume->height, units) &&
        write_axis(file, "/exchange/x", across, volume->width, units) &&
        hdf5_write_texts_attribute(file, "/exchange", "axes",
                                   (const char *[]){is_sweep ? "center" : "z", "y", "x"}, 3) &&
        hdf5_write_text_attribute(file, "/exchange", "NX_class", "NXdata") &&
        hdf5_write_text_attribute(file, "/exchange", "signal", "data") &&
        hdf5_write_text_attribute(file, "/", "default", "exchange") &&
        (voxel_um <= 0 || hdf5_write_doubles_attribute(file, "/exchange/data", "element_size_um",
                                                       (double[]){voxel_um, voxel_um, voxel_um}, 3));
    free(z);
    return ok;
}

static bool lay_out_whole(struct sink *sink, hid_t file, const int64_t shape[3], struct error *error) {
    int64_t offset = 0;
    if (!hdf5_lay_out(file, "/exchange/data", sink->volume.pixel_type, shape, &offset))
        return hdf5_fail(error, "HDF5");
    for (int64_t i = 0; i < shape[0]; i++)
        sink->offsets[i] = offset + i * sink_slice_bytes(sink);
    return true;
}

/* HDF5 leaks half a megabyte with each file that it fails to write, and `save` may try all night. */
static bool check_room(const struct sink *sink, struct error *error) {
    static const char least[8 * KIB];
    return (write_at(sink->fd, least, sizeof least, 0) &&
            (sink->parts || ftruncate(sink->fd, sink->volume.slices * sink_slice_bytes(sink)) == 0)) ||
           fail(error, STATUS_SYSTEM, "%m");
}

static bool lay_out(struct sink *sink, struct error *error) {
    const struct volume *volume = &sink->volume;
    const int64_t shape[] = {volume->slices, volume->height, volume->width};
    if (!check_room(sink, error))
        return false;
    hdf5_be_quiet();
    const hid_t file = H5Fcreate(sink->draft.path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    if (file < 0 || !hdf5_write_text(file, "/implements", "exchange:process"))
        return hdf5_close_written(file, false, error);
    if (!(sink->parts ? parts_lay_out(sink->parts, file, "/exchange/data", volume->pixel_type, shape, error)
                      : lay_out_whole(sink, file, shape, error))) {
        H5Fclose(file);
        return false;
    }
    const bool ok =
        hdf5_write_text_attribute(file, "/exchange/data", "axes", "z:y:x") && describe(sink, file);
    return hdf5_close_written(file, ok, error);
}

static bool write_to_part(struct sink *sink, int64_t slice, const void *pixels, struct error *error) {
    return parts_write(sink->parts, slice - sink->volume.first_slice, pixels, error);
}

static bool finish(struct sink *sink, struct error *error) {
    if (sink->parts && !parts_close_files(sink->parts, error))
        return false;
    char *report = json_dumps(sink->report, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    const hid_t file = H5Fopen(sink->draft.path, H5F_ACC_RDWR, H5P_DEFAULT);
    const bool ok = file >= 0 && report && hdf5_write_text(file, RECORD_DATASET, report);
    free(report);
    return hdf5_close_written(file, ok, error);
}

const struct sink_format hdf5_format = {NULL, lay_out, sink_write_at_offset, finish};
const struct sink_format hdf5_parts_format = {NULL, lay_out, write_to_part, finish};
