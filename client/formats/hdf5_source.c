#include "client/formats/hdf5_source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/hdf5_util.h"
#include "proto/pixels.h"

static const char *const stack_paths[STACK_COUNT] = {"/exchange/data", "/exchange/data_white",
                                                     "/exchange/data_dark"};

struct dataset {
    hid_t id;
    hsize_t shape[3];
    /* The library has one lock for everything, so plain pixels are read past it. -1 if they are not plain. */
    int fd;
    int64_t offset;
};

struct state {
    hid_t file;
    struct dataset datasets[STACK_COUNT];
};

static void close_state(void *argument) {
    struct state *state = argument;
    for (int i = 0; i < STACK_COUNT; i++) {
        H5Dclose(state->datasets[i].id);
        if (state->datasets[i].fd >= 0)
            close(state->datasets[i].fd);
    }
    H5Fclose(state->file);
    free(state);
}

static bool read_block(struct source *source, int stack, struct range frames, struct range rows, void *out,
                       struct error *error) {
    const struct dataset *dataset = &((struct state *)source->state)->datasets[stack];
    const bool by_rows = source->stacks[stack].order == ORDER_SINOGRAM;
    const struct range outer = by_rows ? rows : frames, inner = by_rows ? frames : rows;
    const int64_t line_bytes = source->columns * pixel_bytes(source->stacks[stack].pixel_type);
    const int64_t run_bytes = range_count(inner) * line_bytes;
    for (int64_t i = outer.first; dataset->fd >= 0 && i < outer.end; i++)
        if (!read_at(dataset->fd, (char *)out + (i - outer.first) * run_bytes, run_bytes,
                     dataset->offset + (i * (int64_t)dataset->shape[1] + inner.first) * line_bytes))
            return fail(error, STATUS_SYSTEM, "cannot read %s: %m", stack_paths[stack]);
    if (dataset->fd >= 0)
        return true;

    hdf5_be_quiet();
    const hsize_t start[] = {(hsize_t)outer.first, (hsize_t)inner.first, 0};
    const hsize_t count[] = {(hsize_t)range_count(outer), (hsize_t)range_count(inner),
                             (hsize_t)source->columns};
    const hid_t type = hdf5_type_of(source->stacks[stack].pixel_type);
    const hid_t in_file = H5Dget_space(dataset->id), in_memory = H5Screate_simple(3, count, NULL);
    const bool ok = (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
                     H5Dread(dataset->id, type, in_memory, in_file, H5P_DEFAULT, out) >= 0) ||
                    hdf5_fail(error, stack_paths[stack]);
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

static void study_storage(struct dataset *dataset, struct source_stack *stack) {
    const hid_t stored = H5Dget_type(dataset->id), layout = H5Dget_create_plist(dataset->id);
    const hid_t wanted = hdf5_type_of(stack->pixel_type = pixel_type_for(stored));
    char path[PATH_MAX]; /* of the file that holds it, which a link may have led to */
    dataset->offset = (int64_t)H5Dget_offset(dataset->id);
    if (dataset->offset > 0 && H5Tequal(stored, wanted) > 0 &&
        H5Fget_name(dataset->id, path, sizeof path) > 0)
        dataset->fd = open(path, O_RDONLY | O_CLOEXEC);
    hsize_t chunk[3];
    stack->whole_frames =
        stack->order == ORDER_PROJECTION && H5Pget_chunk(layout, 3, chunk) == 3 && chunk[1] > 1;
    H5Tclose(wanted);
    H5Pclose(layout);
    H5Tclose(stored);
}

static bool open_stack(struct source *source, int index, struct error *error) {
    struct state *state = source->state;
    struct dataset *dataset = &state->datasets[index];
    struct source_stack *stack = &source->stacks[index];
    const char *path = stack_paths[index];
    if (H5Lexists(state->file, path, H5P_DEFAULT) <= 0)
        return index != STACK_PROJECTIONS ||
               fail(error, STATUS_INVALID, "it has no %s: is it Data Exchange?", path);
    if ((dataset->id = H5Dopen2(state->file, path, H5P_DEFAULT)) < 0)
        return hdf5_fail(error, path);
    const hid_t space = H5Dget_space(dataset->id);
    const bool is_stack =
        H5Sget_simple_extent_ndims(space) == 3 && H5Sget_simple_extent_dims(space, dataset->shape, NULL) == 3;
    H5Sclose(space);
    if (!is_stack)
        return fail(error, STATUS_INVALID, "%s must have three dimensions", path);

    char axes[64];
    hdf5_read_text_attribute(dataset->id, "axes", axes, sizeof axes);
    stack->order = strncmp(axes, "y:", 2) == 0 ? ORDER_SINOGRAM : ORDER_PROJECTION;
    stack->frames = (int64_t)dataset->shape[stack->order == ORDER_SINOGRAM];
    const int64_t rows = (int64_t)dataset->shape[stack->order != ORDER_SINOGRAM],
                  columns = (int64_t)dataset->shape[2];
    if (index == STACK_PROJECTIONS) {
        source->rows = rows;
        source->columns = columns;
    }
    if (index == STACK_PROJECTIONS &&
        (stack->frames < 1 || stack->frames > MAX_FRAMES || rows < 1 || columns < 1))
        return fail(error, STATUS_INVALID, "%s must have from 1 to %d frames, and not be empty", path,
                    MAX_FRAMES);
    if (rows != source->rows || columns != source->columns)
        return fail(error, STATUS_INVALID,
                    "%s has frames of %" PRId64 " x %" PRId64 ", but the projections are %" PRId64
                    " x %" PRId64,
                    path, rows, columns, source->rows, source->columns);
    study_storage(dataset, stack);
    return true;
}

static bool read_angles(struct source *source, hid_t theta, struct error *error) {
    const int64_t frames = source->stacks[STACK_PROJECTIONS].frames;
    const hid_t space = H5Dget_space(theta);
    const int64_t count = H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    if (count != frames)
        return fail(error, STATUS_INVALID,
                    "/exchange/theta has %" PRId64 " angles for %" PRId64 " projections", count, frames);
    char units[32];
    hdf5_read_text_attribute(theta, "units", units, sizeof units);
    const bool radians = strncasecmp(units, "rad", 3) == 0;
    if (!radians && units[0] && strncasecmp(units, "deg", 3) != 0)
        return fail(error, STATUS_INVALID,
                    "/exchange/theta is in '%s', not degrees or radians: give --angles", units);
    source->angles_rad = malloc((size_t)count * sizeof *source->angles_rad);
    if (!source->angles_rad ||
        H5Dread(theta, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, source->angles_rad) < 0)
        return hdf5_fail(error, "/exchange/theta");
    for (int64_t i = 0; !radians && i < count; i++)
        source->angles_rad[i] *= M_PI / 180;
    return true;
}

bool hdf5_source_open(struct source *source, const char *path, const struct source_options *options,
                      struct error *error) {
    struct state *state = malloc(sizeof *state);
    if (!state)
        return fail(error, STATUS_NO_MEMORY, "out of memory");
    for (int i = 0; i < STACK_COUNT; i++)
        state->datasets[i] = (struct dataset){.id = H5I_INVALID_HID, .fd = -1};
    source->state = state;
    source->read = read_block;
    source->close = close_state;
    hdf5_be_quiet();
    if ((state->file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT)) < 0)
        return hdf5_fail(error, "cannot open it as HDF5");
    for (int i = 0; i < STACK_COUNT; i++)
        if (!open_stack(source, i, error))
            return false;
    const hid_t theta =
        options->angles[0] ? H5I_INVALID_HID : H5Dopen2(state->file, "/exchange/theta", H5P_DEFAULT);
    const bool ok = theta < 0 || read_angles(source, theta, error);
    H5Dclose(theta);
    return ok;
}
