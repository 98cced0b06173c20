/* TIFF files, whose strips and tiles the reel places itself. */
#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/reel.h"
#include "proto/pixels.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const int fd = memfd_create("tiff", 0);
    assert(fd >= 0 && write_at(fd, data, (int64_t)size, 0));
    json_t *paths = json_pack("[o]", json_sprintf("/proc/self/fd/%d", fd));
    struct findings findings = {0};
    struct error error;
    struct reel *reel = tiff_reel_open(paths, &findings, &error);
    if (reel && reel->shape[1] * reel->shape[2] < MIB && reel->block[1] < KIB) {
        const struct range last = {reel->shape[0] - 1, reel->shape[0]},
                           rows = {reel->shape[1] / 3, reel->shape[1]};
        void *pixels = malloc((size_t)(range_count(rows) * reel->shape[2] * pixel_bytes(reel->pixel_type)));
        reel->read(reel, last, rows, pixels, &error);
        free(pixels);
    }
    reel_close(reel);
    json_decref(paths);
    close(fd);
    return 0;
}
