/* A volume as one multi-page TIFF, or as a folder with a TIFF for each slice. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>
#include <unistd.h>

#include "client/formats/file_io.h"
#include "client/formats/record.h"
#include "client/formats/sink.h"
#include "client/formats/tiff_util.h"
#include "proto/pixels.h"

#define PAGE_OVERHEAD 512
#define FIRST_PIXEL 4096

/* Readers of ImageJ's form take the pages' pixels to touch, and slices come in any order. So room for all the
 * pixels is left before the directories. libtiff appends each page's pixels at the file's end: it is told
 * that the end is their place in that room, and is given `hole`, which this file skips over. */
struct tiff_file {
    int fd, failure;
    int64_t position, size;
    int64_t pixels_at; /* while a page's pixels are being placed, and otherwise 0 */
};
static char hole;

static tmsize_t file_read(thandle_t handle, void *bytes, tmsize_t count) {
    struct tiff_file *file = handle;
    file->position += count;
    return read_at(file->fd, bytes, count, file->position - count) ? count : -1;
}

static tmsize_t file_write(thandle_t handle, void *bytes, tmsize_t count) {
    struct tiff_file *file = handle;
    if (bytes != &hole && !write_at(file->fd, bytes, count, file->position))
        file->failure = errno;
    file->position += count;
    file->size = max64(file->size, file->position);
    return file->failure ? -1 : count;
}

static toff_t file_seek(thandle_t handle, toff_t offset, int whence) {
    struct tiff_file *file = handle;
    const int64_t end = file->pixels_at ? file->pixels_at : file->size;
    file->position = (int64_t)offset + (whence == SEEK_END ? end : whence == SEEK_CUR ? file->position : 0);
    return (toff_t)file->position;
}

static toff_t file_size(thandle_t handle) {
    return (toff_t)((struct tiff_file *)handle)->size;
}

static int file_close(thandle_t handle) {
    (void)handle;
    return 0;
}

/* ImageJ's form, a name=value to a line, with the report as one more. The caller frees it. */
static char *describe(const struct sink *sink, int64_t pages) {
    char *report = json_dumps(sink->report, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)), *text = NULL;
    size_t size;
    FILE *out = report ? open_memstream(&text, &size) : NULL;
    if (out) {
        fprintf(out, "ImageJ=1.11a\nimages=%" PRId64 "\nslices=%" PRId64 "\n", pages, pages);
        if (sink_voxel_um(sink) > 0)
            fprintf(out, "unit=micron\nspacing=%.9g\n", sink_voxel_um(sink));
        fputs("loop=false" RECORD_LINE, out);
        /* Readers search all the text for names with an equals sign, so the report spells it another way. */
        for (const char *at = report; *at; at++)
            *at == '=' ? fputs("\\u003d", out) : fputc(*at, out);
        fputc('\n', out);
        fclose(out);
    }
    free(report);
    return text;
}

static bool label_page(TIFF *tiff, const struct sink *sink, int64_t slice) {
    char name[48];
    snprintf(name, sizeof name, "center %.10g", sink_center_of(sink, slice));
    const double voxel_um = sink_voxel_um(sink);
    return TIFFSetField(tiff, TIFFTAG_SOFTWARE, RECORD_SOFTWARE) &&
           (isnan(sink_center_of(sink, slice)) || TIFFSetField(tiff, TIFFTAG_PAGENAME, name)) &&
           (voxel_um <= 0 || (TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE) &&
                              TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 1 / voxel_um) &&
                              TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 1 / voxel_um)));
}

static bool place_pixels(TIFF *tiff, int64_t offset, int64_t bytes) {
    struct tiff_file *file = TIFFClientdata(tiff);
    file->pixels_at = offset;
    const bool placed = TIFFWriteRawStrip(tiff, 0, &hole, bytes) >= 0 && file->position == offset + bytes;
    file->pixels_at = 0;
    return placed;
}

static bool lay_out_page(TIFF *tiff, const struct sink *sink, const char *description, int64_t offset) {
    const struct volume *volume = &sink->volume;
    const bool floats = volume->pixel_type == PIXEL_FLOAT32 || volume->pixel_type == PIXEL_FLOAT16;
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)volume->width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)volume->height) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)volume->height) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, (int)(8 * pixel_bytes(volume->pixel_type))) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, floats ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
           (!description || TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description)) &&
           place_pixels(tiff, offset, sink_slice_bytes(sink)) && TIFFWriteDirectory(tiff);
}

static bool lay_out_pages(const struct sink *sink, int fd, struct range slices, int64_t *offsets,
                          struct error *error) {
    struct tiff_file file = {.fd = fd};
    const int64_t pages = range_count(slices);
    char *description = describe(sink, pages);
    const bool big = pages * (sink_slice_bytes(sink) + PAGE_OVERHEAD) + 4 * MIB > UINT32_MAX;
    tiff_be_quiet();
    TIFF *tiff = TIFFClientOpen(sink->draft.final_path, big ? "wl8" : "wl", &file, file_read, file_write,
                                file_seek, file_close, file_size, NULL, NULL);
    bool ok = tiff && description;
    file.size = FIRST_PIXEL + pages * sink_slice_bytes(sink);
    for (int64_t page = 0; ok && page < pages; page++) {
        offsets[page] = FIRST_PIXEL + page * sink_slice_bytes(sink);
        ok = label_page(tiff, sink, slices.first + page) &&
             lay_out_page(tiff, sink, page == 0 ? description : NULL, offsets[page]);
    }
    if (tiff)
        TIFFClose(tiff);
    free(description);
    return (ok && !file.failure) ||
           fail(error, STATUS_SYSTEM, "%s", strerror(file.failure ? file.failure : ENOMEM));
}

static bool lay_out(struct sink *sink, struct error *error) {
    const int64_t first = sink->volume.first_slice;
    return lay_out_pages(sink, sink->fd, (struct range){first, first + sink->volume.slices}, sink->offsets,
                         error);
}

static bool write_own_file(struct sink *sink, int64_t slice, const void *pixels, struct error *error) {
    char path[PATH_MAX + 80], center[48] = "";
    int64_t offset = 0;
    const int digits = sink->volume.first_slice + sink->volume.slices > 100000 ? 7 : 5;
    if (!isnan(sink_center_of(sink, slice)))
        snprintf(center, sizeof center, "_center_%.10g", sink_center_of(sink, slice));
    snprintf(path, sizeof path, "%s/slice_%0*" PRId64 "%s.tif", sink->draft.path, digits, slice, center);
    const int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return fail(error, STATUS_SYSTEM, "%m");
    const bool ok =
        lay_out_pages(sink, fd, (struct range){slice, slice + 1}, &offset, error) &&
        (write_at(fd, pixels, sink_slice_bytes(sink), offset) || fail(error, STATUS_SYSTEM, "%m"));
    return (close(fd) == 0 || fail(error, STATUS_SYSTEM, "%m")) && ok;
}

/* Other programs use such names too. */
static bool owns(const char *folder, const char *name) {
    char path[2 * PATH_MAX];
    struct error ignored;
    const char *software = NULL;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    TIFF *tiff = fnmatch("slice_[0-9]*.tif", name, 0) == 0 ? tiff_open(path, &ignored) : NULL;
    if (!tiff)
        return false;
    const bool ours = TIFFGetField(tiff, TIFFTAG_SOFTWARE, &software) && strncmp(software, "tomod ", 6) == 0;
    TIFFClose(tiff);
    return ours;
}

const struct sink_format tiff_format = {NULL, lay_out, sink_write_at_offset, NULL};
const struct sink_format tiff_folder_format = {owns, NULL, write_own_file, NULL};
