/* A volume as /exchange/data, [z, y, x], with the job's report beside it. */
#include <stdlib.h>

#include "client/formats/hdf5_util.h"
#include "client/formats/sink.h"

static bool lay_out(struct sink *sink, struct error *error) {
    const struct volume *volume = &sink->volume;
    int64_t offset = 0;
    hdf5_be_quiet();
    const hid_t file = H5Fcreate(sink->draft.path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    const bool ok = file >= 0 && hdf5_write_text(file, "/implements", "exchange:process") &&
                    hdf5_lay_out(file, "/exchange/data", volume->pixel_type,
                                 (int64_t[]){volume->slices, volume->height, volume->width}, &offset) &&
                    hdf5_write_text_attribute(file, "/exchange/data", "axes", "z:y:x");
    for (int64_t i = 0; i < volume->slices; i++)
        sink->offsets[i] = offset + i * sink_slice_bytes(sink);
    return ((file >= 0 && H5Fclose(file) >= 0) && ok) || hdf5_fail(error, "HDF5");
}

static bool finish(struct sink *sink, struct error *error) {
    char *report = json_dumps(sink->report, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    const hid_t file = H5Fopen(sink->draft.path, H5F_ACC_RDWR, H5P_DEFAULT);
    const bool ok = file >= 0 && report && hdf5_write_text(file, "/process/tomod/report", report);
    free(report);
    return ((file >= 0 && H5Fclose(file) >= 0) && ok) || hdf5_fail(error, "HDF5");
}

const struct sink_format hdf5_format = {false, lay_out, sink_write_at_offset, finish};
