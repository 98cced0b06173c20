#include "client/formats/scan_file.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_util.h"
#include "client/formats/record.h"
#include "proto/pixels.h"
#include "proto/plan/poses.h"

const char *scan_file_check_name(const char *path) {
    if (has_suffix(path, ".h5") || has_suffix(path, ".hdf5") || has_suffix(path, ".hdf"))
        return NULL;
    return path[0] ? "the output is a Data Exchange file, so its name must end in .h5"
                   : "the output is missing";
}

static bool lay_out(struct scan_file *file, hid_t hdf5, const double *angles_rad) {
    static const char *const paths[] = {"/exchange/data", "/exchange/data_white", "/exchange/data_dark"};
    const struct scan_shape *shape = &file->shape;
    const int64_t frames[] = {shape->frames, shape->flats, shape->darks};
    double *angles_deg = malloc((size_t)shape->frames * sizeof *angles_deg);
    for (int64_t i = 0; angles_deg && i < shape->frames; i++)
        angles_deg[i] = angles_rad[i] * (180 / M_PI);
    bool ok = angles_deg && hdf5_write_text(hdf5, "/implements", "exchange") &&
              hdf5_write_doubles(hdf5, "/exchange/theta", angles_deg, shape->frames) &&
              hdf5_write_text_attribute(hdf5, "/exchange/theta", "units", "degrees");
    free(angles_deg);
    for (int i = 0; ok && i < STACK_COUNT; i++)
        ok = frames[i] == 0 ||
             hdf5_lay_out(hdf5, paths[i], shape->pixel_type,
                          (int64_t[]){frames[i], shape->rows, shape->columns}, &file->offsets[i]);
    return ok && hdf5_write_text_attribute(hdf5, paths[0], "axes", "theta:y:x");
}

static bool store_settings(hid_t hdf5, json_t *settings) {
    json_t *record = json_pack("{sO}", "settings", settings);
    record_stamp(record);
    char *text = json_dumps(record, 0);
    const bool written = text && hdf5_write_text(hdf5, RECORD_OF_SCAN, text);
    free(text);
    json_decref(record);
    return written;
}

static bool store_shifts(hid_t hdf5, const struct stated_motion *motion, int64_t frames) {
    const int64_t width = motion->shifts_rows ? 2 : 1;
    double *table = calloc((size_t)(frames * width), sizeof *table);
    for (int64_t i = 0; table && i < frames * width; i++)
        table[i] = (i % width ? motion->shifts_rows : motion->shifts_columns)[i / width];
    const bool written = table && hdf5_write_table(hdf5, RECORD_SHIFTS, table, frames, width);
    free(table);
    return written;
}

bool scan_file_create(struct scan_file *file, const char *path, bool force, const struct scan_shape *shape,
                      const struct stated_motion *motion, json_t *settings, struct error *error) {
    *file = (struct scan_file){.shape = *shape, .fd = -1};
    if (!draft_begin(&file->draft, path, NULL, force, error))
        return false;
    hdf5_be_quiet();
    const hid_t hdf5 = H5Fcreate(file->draft.path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    const bool laid_out = hdf5 >= 0 && lay_out(file, hdf5, motion->angles_rad) &&
                          (!settings || store_settings(hdf5, settings)) &&
                          (!motion->poses || hdf5_write_table(hdf5, RECORD_POSES, motion->poses,
                                                              shape->frames, POSE_NUMBERS)) &&
                          (!motion->shifts_columns || store_shifts(hdf5, motion, shape->frames));
    if (!hdf5_close_written(hdf5, laid_out, error))
        return fail(error, error->status, "cannot write %s: %s", path, error->text);
    file->fd = open(file->draft.path, O_RDWR | O_CLOEXEC);
    return (file->fd >= 0 || fail(error, STATUS_SYSTEM, "cannot write %s: %m", path)) &&
           draft_veil(&file->draft, file->fd, error);
}

bool scan_file_write(struct scan_file *file, int stack, int64_t frame, struct range rows, const void *pixels,
                     struct error *error) {
    const int64_t line_bytes = file->shape.columns * pixel_bytes(file->shape.pixel_type);
    return write_at(file->fd, pixels, range_count(rows) * line_bytes,
                    file->offsets[stack] + (frame * file->shape.rows + rows.first) * line_bytes) ||
           fail(error, STATUS_SYSTEM, "cannot write %s: %m", file->draft.final_path);
}

bool scan_file_finish(struct scan_file *file, struct error *error) {
    if (!draft_unveil(&file->draft, file->fd, error))
        return false;
    const bool closed =
        close(file->fd) == 0 || fail(error, STATUS_SYSTEM, "cannot write %s: %m", file->draft.final_path);
    file->fd = -1;
    return closed && draft_publish(&file->draft, error);
}

void scan_file_close(struct scan_file *file) {
    if (file->fd >= 0)
        close(file->fd);
    draft_discard(&file->draft);
}
