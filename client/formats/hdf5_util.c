#include "client/formats/hdf5_util.h"

#include <pthread.h>
#include <string.h>

#include "proto/pixels.h"

static pthread_key_t thread_end;

/* The library would leak the texts of a thread's last errors. */
static void forget_errors(void *unused) {
    (void)unused;
    H5Eclear2(H5E_DEFAULT);
}

/* The library's clean-up at exit crashes on a file that it failed to close, as on a full disk. */
static void prepare_library(void) {
    pthread_key_create(&thread_end, forget_errors); /* before the library's own, so that it runs first */
    H5dont_atexit();
}

void hdf5_be_quiet(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_library);
    pthread_setspecific(thread_end, &thread_end);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *entry, void *reason) {
    /* A failed write's text has the system's reason in the midst of a dozen numbers. */
    static const char mark[] = "error message = '";
    const char *quoted = entry->min_num == H5E_WRITEERROR ? strstr(entry->desc, mark) : NULL;
    if (depth == 0 && quoted)
        error_set(reason, STATUS_SYSTEM, "%.*s", (int)strcspn(quoted + strlen(mark), "'"),
                  quoted + strlen(mark));
    else if (depth == 0 && strstr(entry->desc, "version number"))
        error_set(reason, STATUS_SYSTEM,
                  "%s. It is damaged, or in a format newer than HDF5 " H5_VERSION
                  ": write it without libver='latest', or convert it with a newer h5repack --high=2",
                  entry->desc);
    else if (depth == 0)
        error_set(reason, STATUS_SYSTEM, "%s", entry->desc);
    return 0;
}

bool hdf5_fail(struct error *error, const char *what) {
    struct error reason = {STATUS_SYSTEM, "HDF5 gives no reason"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);
    return fail(error, STATUS_SYSTEM, "%s: %s", what, reason.text);
}

bool hdf5_close_written(hid_t file, bool written, struct error *error) {
    if (!written)
        hdf5_fail(error, "HDF5");
    return file >= 0 && (H5Fclose(file) >= 0 || hdf5_fail(error, "HDF5")) && written;
}

hid_t hdf5_type_of(int pixel_type) {
    const hid_t type = H5Tcopy(pixel_type == PIXEL_UINT8    ? H5T_STD_U8LE
                               : pixel_type == PIXEL_UINT16 ? H5T_STD_U16LE
                               : pixel_type == PIXEL_UINT32 ? H5T_STD_U32LE
                                                            : H5T_IEEE_F32LE);
    if (pixel_type == PIXEL_FLOAT16) {
        H5Tset_fields(type, 15, 10, 5, 0, 10);
        H5Tset_size(type, 2);
        H5Tset_ebias(type, 15);
    }
    return type;
}

void hdf5_read_text_attribute(hid_t object, const char *name, char *out, size_t size) {
    const hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    const hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    char *text = NULL;
    memset(out, 0, size);
    if (H5Tget_class(type) == H5T_STRING && H5Sget_simple_extent_npoints(space) == 1) {
        /* A text of fixed length may have no zero at its end, or be padded with spaces. */
        const bool fixed = H5Tis_variable_str(type) <= 0;
        text = fixed ? H5allocate_memory(H5Tget_size(type) + 1, true) : NULL;
        if (H5Aread(attribute, type, fixed ? (void *)text : (void *)&text) >= 0 && text)
            snprintf(out, size, "%s", text);
    }
    for (size_t length = strlen(out); length > 0 && out[length - 1] == ' ';)
        out[--length] = 0;
    H5free_memory(text);
    H5Sclose(space);
    H5Tclose(type);
    H5Aclose(attribute);
}

static hid_t text_type(void) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

/* Closes the type. A count of 0 stands for a single value that is not in a list. */
static bool write_attribute(hid_t file, const char *object, const char *name, hid_t type, const void *values,
                            int count) {
    const hid_t space = count ? H5Screate_simple(1, &(hsize_t){(hsize_t)count}, NULL) : H5Screate(H5S_SCALAR);
    const hid_t attribute =
        H5Acreate_by_name(file, object, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    const bool ok = H5Awrite(attribute, type, values) >= 0;
    H5Aclose(attribute);
    H5Sclose(space);
    H5Tclose(type);
    return ok;
}

bool hdf5_write_text_attribute(hid_t file, const char *object, const char *name, const char *text) {
    return write_attribute(file, object, name, text_type(), (const void *)&text, 0);
}

bool hdf5_write_texts_attribute(hid_t file, const char *object, const char *name, const char *const *texts,
                                int count) {
    return write_attribute(file, object, name, text_type(), (const void *)texts, count);
}

bool hdf5_write_doubles_attribute(hid_t file, const char *object, const char *name, const double *values,
                                  int count) {
    return write_attribute(file, object, name, H5Tcopy(H5T_NATIVE_DOUBLE), values, count);
}

/* Closes the type and the space. Either writes `values`, or only finds the `offset`. */
static bool create(hid_t file, const char *path, hid_t type, hid_t space, const void *values,
                   int64_t *offset) {
    const hid_t links = H5Pcreate(H5P_LINK_CREATE), layout = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    if (offset) {
        H5Pset_alloc_time(layout, H5D_ALLOC_TIME_EARLY);
        H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER);
    }
    const hid_t dataset = H5Dcreate2(file, path, type, space, links, layout, H5P_DEFAULT);
    const bool ok = offset ? (*offset = (int64_t)H5Dget_offset(dataset)) >= 0
                           : H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
    H5Pclose(layout);
    H5Pclose(links);
    H5Sclose(space);
    H5Tclose(type);
    return H5Dclose(dataset) >= 0 && ok;
}

bool hdf5_write_text(hid_t file, const char *path, const char *text) {
    return create(file, path, text_type(), H5Screate(H5S_SCALAR), &text, NULL);
}

bool hdf5_write_doubles(hid_t file, const char *path, const double *values, int64_t count) {
    return create(file, path, H5Tcopy(H5T_NATIVE_DOUBLE),
                  H5Screate_simple(1, &(hsize_t){(hsize_t)count}, NULL), values, NULL);
}

bool hdf5_write_table(hid_t file, const char *path, const double *values, int64_t lines, int64_t width) {
    const hsize_t sizes[] = {(hsize_t)lines, (hsize_t)width};
    return create(file, path, H5Tcopy(H5T_NATIVE_DOUBLE), H5Screate_simple(2, sizes, NULL), values, NULL);
}

bool hdf5_lay_out(hid_t file, const char *path, int pixel_type, const int64_t shape[3], int64_t *offset) {
    const hsize_t sizes[] = {(hsize_t)shape[0], (hsize_t)shape[1], (hsize_t)shape[2]};
    return hdf5_lay_out_space(file, path, pixel_type, H5Screate_simple(3, sizes, NULL), offset);
}

bool hdf5_lay_out_space(hid_t file, const char *path, int pixel_type, hid_t space, int64_t *offset) {
    return create(file, path, hdf5_type_of(pixel_type), space, NULL, offset);
}
