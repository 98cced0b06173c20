#include "client/formats/tiff_util.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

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

TIFF *tiff_open(const char *path, struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    complaint[0] = 0;
    if (access(path, R_OK) != 0) {
        error_set(error, STATUS_INVALID, "%s: %m", path);
        return NULL;
    }
    TIFF *tiff = TIFFOpen(path, "rmc"); /* not mapped, and with its strips as they are */
    if (!tiff)
        error_set(error, STATUS_INVALID, "%s is neither HDF5 nor a whole TIFF file: %s", path, complaint);
    complaint[0] = 0;
    return tiff;
}

bool tiff_fail(struct error *error, const char *path) {
    return fail(error, STATUS_INVALID, "cannot read %s: %s", path,
                complaint[0] ? complaint : "it is damaged");
}
