#include "client/formats/tiff_util.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "proto/basics.h"

static _Thread_local char complaint[256];

static void keep_complaint(const char *module, const char *format, va_list arguments) {
    (void)module;
    if (!complaint[0])
        vsnprintf(complaint, sizeof complaint, format, arguments);
}

static void set_handlers(void) {
    TIFFSetErrorHandler(keep_complaint);
    TIFFSetWarningHandler(NULL);
}

void tiff_be_quiet(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
}

static const char *foreign_format(const char *path) {
    static const char *const formats[][2] = {
        {".txrm", "a ZEISS Xradia scan"}, {".txm", "a ZEISS Xradia volume"},
        {".xrm", "a ZEISS Xradia image"}, {".pca", "a phoenix datos|x scan"},
        {".mat", "a MATLAB file"},        {".edf", "an ESRF Data Format image"},
        {".fits", "a FITS image"},        {".dcm", "a DICOM image"},
        {".mrc", "an MRC stack"},         {".npy", "a NumPy array"},
        {".raw", "a raw image"},          {".png", "a PNG image"},
        {".cbf", "a CBF image"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (has_suffix(path, formats[i][0]))
            return formats[i][1];
    return NULL;
}

TIFF *tiff_open(const char *path, struct error *error) {
    tiff_be_quiet();
    complaint[0] = 0;
    if (access(path, R_OK) != 0) {
        error_set(error, STATUS_INVALID, "%s: %m", path);
        return NULL;
    }
    TIFF *tiff = TIFFOpen(path, "rmc"); /* not mapped, and with its strips as they are */
    if (!tiff && foreign_format(path))
        error_set(error, STATUS_UNSUPPORTED,
                  "%s is named like %s, which is not read: convert it to TIFF or HDF5, or load it in Python",
                  path, foreign_format(path));
    else if (!tiff && (has_suffix(path, ".h5") || has_suffix(path, ".hdf5") || has_suffix(path, ".nxs")))
        error_set(
            error, STATUS_INVALID,
            "%s is neither HDF5 nor a whole TIFF file, or else a pattern matched it: name one HDF5 file, "
            "which may join others in a virtual dataset",
            path);
    else if (!tiff)
        error_set(error, STATUS_INVALID, "%s is neither HDF5 nor a whole TIFF file: %s", path, complaint);
    complaint[0] = 0;
    return tiff;
}

/* libtiff reads such a file as if its header named that directory as the first. */
struct diversion {
    int fd;
    int64_t at, size;
    uint8_t header[16];
    int64_t header_bytes;
};

static tmsize_t read_diverted(thandle_t handle, void *out, tmsize_t size) {
    struct diversion *file = handle;
    size = clamp64(file->size - file->at, 0, size);
    if (!read_at(file->fd, out, size, file->at))
        return -1;
    for (int64_t i = file->at; i < min64(file->header_bytes, file->at + size); i++)
        ((uint8_t *)out)[i - file->at] = file->header[i];
    file->at += size;
    return size;
}

static toff_t seek_diverted(thandle_t handle, toff_t offset, int whence) {
    struct diversion *file = handle;
    const toff_t at = offset + (toff_t)(whence == SEEK_CUR ? file->at : whence == SEEK_END ? file->size : 0);
    file->at = (int64_t)(at < (toff_t)file->size ? at : (toff_t)file->size);
    return (toff_t)file->at;
}

static toff_t size_diverted(thandle_t handle) {
    return (toff_t)((struct diversion *)handle)->size;
}

static int close_diverted(thandle_t handle) {
    const int fd = ((struct diversion *)handle)->fd;
    free(handle);
    return fd >= 0 ? close(fd) : 0;
}

TIFF *tiff_open_at(const char *path, uint64_t directory, struct error *error) {
    struct diversion *file = calloc(1, sizeof *file);
    if (!file) {
        error_set(error, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    struct stat status;
    TIFF *tiff = NULL;
    complaint[0] = 0;
    file->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (file->fd >= 0 && fstat(file->fd, &status) == 0 &&
        read_at(file->fd, file->header, sizeof file->header, 0)) {
        const bool big_endian = file->header[0] == 'M';
        const int64_t width = file->header[2 + big_endian] == TIFF_VERSION_BIG ? 8 : 4;
        for (int64_t i = 0; i < width; i++)
            file->header[width + (big_endian ? width - 1 - i : i)] = (uint8_t)(directory >> 8 * i);
        file->header_bytes = 2 * width;
        file->size = status.st_size;
        tiff = TIFFClientOpen(path, "rmc", file, read_diverted, read_diverted, seek_diverted, close_diverted,
                              size_diverted, NULL, NULL);
    }
    if (!tiff) {
        if (file->fd < 0)
            error_set(error, STATUS_INVALID, "%s: %m", path);
        else
            tiff_fail(error, path);
        close_diverted(file);
    }
    return tiff;
}

bool tiff_fail(struct error *error, const char *path) {
    return fail(error, STATUS_INVALID, "cannot read %s: %s", path,
                complaint[0] ? complaint : "it is damaged");
}
